"""The Python half of `fpgen quantize` and `fpgen evaluate`, which gen/cli/python.c runs."""
