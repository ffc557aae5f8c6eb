"""The numbers that stand for services and operations."""
