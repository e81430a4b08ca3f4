echo "from a file on {{ ds }}"
