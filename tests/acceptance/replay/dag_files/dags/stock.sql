SELECT count(*), '{{ ds }}' FROM {{ params.table }}s
