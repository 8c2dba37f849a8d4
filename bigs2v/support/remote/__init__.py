"""Object storage: URLs that stand for paths, local copies of their files, and leases."""
