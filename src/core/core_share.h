#pragma once

namespace flowstone {

// For a process that shares its cores with others: from now on thread_count() is at most this,
// unless a ThreadLimit says otherwise.
void set_core_share(int cores);

}  // namespace flowstone
