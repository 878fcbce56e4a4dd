"""Reports: reading, comparing and rendering them. Only a report's tensors need torch."""
