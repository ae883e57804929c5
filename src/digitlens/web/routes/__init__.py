"""The routes under `/api`, one router per module."""
