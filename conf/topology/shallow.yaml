# @package _global_
topology:
  hidden: []
dimensions: 128
