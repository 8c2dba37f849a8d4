# @package _global_
gamma: 300
