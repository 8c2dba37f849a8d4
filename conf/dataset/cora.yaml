name: cora
