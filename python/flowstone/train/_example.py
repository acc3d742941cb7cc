"""The messages that record files usually hold."""

from flowstone._messages import message_class

__all__ = [
    "BytesList",
    "Example",
    "Feature",
    "FeatureList",
    "FeatureLists",
    "Features",
    "FloatList",
    "Int64List",
    "SequenceExample",
]

BytesList = message_class("BytesList")
Example = message_class("Example")
Feature = message_class("Feature")
FeatureList = message_class("FeatureList")
FeatureLists = message_class("FeatureLists")
Features = message_class("Features")
FloatList = message_class("FloatList")
Int64List = message_class("Int64List")
SequenceExample = message_class("SequenceExample")
