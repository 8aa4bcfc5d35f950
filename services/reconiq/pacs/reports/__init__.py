"""Results sent back to the PACS, as a structured report and a summary image in the same study."""
