"""What every package uses, once each: errors, files, checksums, progress, ranges and seeds."""
