"""What is refused of Horovod's arguments."""

NO_SUBSETS = "flowstone has no process sets. Every rank takes part in every collective"

global_process_set = object()


def require_all_ranks(process_set: object) -> None:
    if process_set is not global_process_set:
        raise NotImplementedError(f"process_set is refused: {NO_SUBSETS}.")
