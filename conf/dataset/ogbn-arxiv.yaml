name: ogbn-arxiv
