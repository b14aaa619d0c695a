//! Records ROCTx ranges and marks.
