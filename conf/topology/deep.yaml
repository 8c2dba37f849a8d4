# @package _global_
topology:
  hidden: [1000]
dimensions: 64
