name: ogbn-products
