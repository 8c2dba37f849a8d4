"""Text, Parquet and JSON files as batches of rows."""
