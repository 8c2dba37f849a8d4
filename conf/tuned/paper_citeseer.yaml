# @package _global_
beta: 3
gamma: 50
