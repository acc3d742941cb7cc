"""`tf.gfile` under the names of `tensorflow.python.lib.io.file_io`."""

from typing import Any

from flowstone import gfile as _gfile

FileIO = _gfile.GFile
copy = _gfile.Copy
create_dir = _gfile.MkDir
delete_file = _gfile.Remove
delete_recursively = _gfile.DeleteRecursively
file_exists = _gfile.Exists
get_matching_files = _gfile.Glob
is_directory = _gfile.IsDirectory
list_directory = _gfile.ListDirectory
recursive_create_dir = _gfile.MakeDirs
rename = _gfile.Rename
stat = _gfile.Stat
walk = _gfile.Walk


def read_file_to_string(filename: Any, binary_mode: bool = False) -> Any:
    with FileIO(filename, "rb" if binary_mode else "r") as file:
        return file.read()


def write_string_to_file(filename: Any, file_content: Any) -> None:
    with FileIO(filename, "w") as file:
        file.write(file_content)
