CREATE TABLE sales (product text, quantity int, day date, price numeric);
INSERT INTO sales VALUES ('kettle', 2, '{{ ds }}', 34.9), ('{{ params.product }}', 5, '{{ ds }}', 7.5);
