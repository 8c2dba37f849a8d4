name: wiki
