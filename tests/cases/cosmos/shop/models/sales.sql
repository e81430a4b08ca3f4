select product, sum(quantity)::int as sold, '{{ var("day", "never") }}' as day from {{ ref('orders') }} group by 1
