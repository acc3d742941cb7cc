"""TensorFlow 0.x's spellings, which stay out of `dir(tf)`: programs look there for the version."""

ROOT = {
    "all_variables": "flowstone.global_variables",
    "audio_summary": "flowstone.summary._v0.audio_summary",
    "image_summary": "flowstone.summary._v0.image_summary",
    "histogram_summary": "flowstone.summary._v0.histogram_summary",
    "init_local_variables": "flowstone.local_variables_initializer",
    "initialize_all_tables": "flowstone.tables_initializer",
    "initialize_all_variables": "flowstone.global_variables_initializer",
    "initialize_local_variables": "flowstone.local_variables_initializer",
    "initialize_variables": "flowstone.variables_initializer",
    "merge_all_summaries": "flowstone.summary._v0.merge_all_summaries",
    "merge_summary": "flowstone.summary._v0.merge_summary",
    "mul": "flowstone.multiply",
    "neg": "flowstone.negative",
    "pack": "flowstone.stack",
    "scalar_summary": "flowstone.summary._v0.scalar_summary",
    "sub": "flowstone.subtract",
    "unpack": "flowstone.unstack",
}

TRAIN = {"SummaryWriter": "flowstone.summary.FileWriter"}
