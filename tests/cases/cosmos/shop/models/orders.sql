select id, product, quantity from {{ ref('raw_orders') }}
