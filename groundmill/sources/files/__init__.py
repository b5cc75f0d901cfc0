"""Reaching and decoding a dataset's files, whatever their format and wherever they are stored."""
