name: citeseer
