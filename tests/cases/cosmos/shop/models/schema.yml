version: 2
models:
  - name: orders
    columns:
      - name: id
        data_tests: [unique]
      - name: product
        data_tests:
          - accepted_values:
              values: "{{ var('products', ['mug', 'kettle']) }}"
