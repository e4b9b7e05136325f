"""Folders as tar archives: uploads, results, copies and the layers of images."""
