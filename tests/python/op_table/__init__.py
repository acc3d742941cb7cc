"""One table of small programs, with the answers that TensorFlow 1.14 gave for them.

All of it but `compare` also runs on Python 3.7, where `record.py` asks TensorFlow.
"""
