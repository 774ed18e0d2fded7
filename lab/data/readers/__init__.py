"""Readers for users' own data: images, arrays and tables, in files or in memory."""
