//! What was wrong with a stream, as counts, and the sentences that tell the user.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Health {
    /// Waves that started, on any compute unit.
    pub waves: u64,
    /// Records of instructions, and those among them that have no line in the listing.
    pub instructions: u64,
    pub unplaced_instructions: u64,
    /// Times that a wave's records stopped agreeing with its code.
    pub mismatches: u64,
    /// Waves that were still running at the end of the stream.
    pub unfinished_waves: u64,
    /// Times that the hardware said it had dropped tokens.
    pub losses: u64,
    /// Tokens that do not exist or that contradict earlier ones, and where the first one lies.
    pub bad_tokens: u64,
    pub first_bad_offset: usize,
}

impl Health {
    #[cold]
    pub(super) fn bad_token(&mut self, offset: usize) {
        if self.bad_tokens == 0 {
            self.first_bad_offset = offset;
        }
        self.bad_tokens += 1;
    }

    pub fn problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        if self.losses > 0 {
            problems
                .push(format!("the GPU dropped trace data (losses: {}), so waves have gaps", self.losses));
        } else if self.bad_tokens > 0 {
            problems.push(format!(
                "the stream is damaged from about byte {} (tokens that make no sense: {}); \
                 what follows may be wrong",
                self.first_bad_offset, self.bad_tokens
            ));
        }
        if self.unfinished_waves > 0 {
            problems.push(format!(
                "the stream is truncated (waves still running at its end: {}); \
                 if the trace buffer filled up, collect with a larger one",
                self.unfinished_waves
            ));
        }
        if self.mismatches > 0 {
            problems.push(format!(
                "the trace departs from the disassembly (places: {}): \
                 the stream is damaged, or the code object is not the one that ran",
                self.mismatches
            ));
        }
        problems
    }
}
