//! A message goes only where, and as, someone chose.
