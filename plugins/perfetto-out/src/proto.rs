//! A protobuf writer that builds no messages in memory, and the field numbers of Perfetto's `protos/`.

use prost::encoding::{WireType, encode_varint};
use std::io::{self, Write};

/// Encoded fields that are not yet in the file.
#[derive(Default)]
pub struct Output(Vec<u8>);

impl Output {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn drain_into(&mut self, file: &mut impl Write) -> io::Result<()> {
        file.write_all(&self.0)?;
        self.0.clear();
        Ok(())
    }

    /// Nearly all numbers are small, and the library's loop took a quarter of the exporter's time.
    #[inline(always)]
    fn varint(&mut self, value: u64) {
        match value {
            ..0x80 => self.0.push(value as u8),
            0x80..0x4000 => self.0.extend_from_slice(&[value as u8 | 0x80, (value >> 7) as u8]),
            _ => encode_varint(value, &mut self.0),
        }
    }

    #[inline(always)]
    fn key(&mut self, field: u32, wire_type: WireType) {
        self.varint((field << 3 | wire_type as u32).into());
    }

    #[inline(always)]
    pub fn number(&mut self, field: u32, value: impl Into<u64>) {
        self.key(field, WireType::Varint);
        self.varint(value.into());
    }

    #[inline(always)]
    pub fn fixed(&mut self, field: u32, bits: u64) {
        self.key(field, WireType::SixtyFourBit);
        self.0.extend_from_slice(&bits.to_le_bytes());
    }

    #[inline(always)]
    pub fn text(&mut self, field: u32, text: &str) {
        self.key(field, WireType::LengthDelimited);
        self.varint(text.len() as u64);
        self.0.extend_from_slice(text.as_bytes());
    }

    /// Leaves one byte for the length, which suffices for nearly every message.
    #[inline(always)]
    pub fn message<R>(&mut self, field: u32, body: impl FnOnce(&mut Self) -> R) -> R {
        self.key(field, WireType::LengthDelimited);
        let length_at = self.0.len();
        self.0.push(0);
        let result = body(self);
        match self.0.len() - length_at - 1 {
            length @ ..0x80 => self.0[length_at] = length as u8,
            length => self.widen(length_at, length),
        }
        result
    }

    #[cold]
    fn widen(&mut self, length_at: usize, length: usize) {
        let mut encoded = [0; 10];
        encode_varint(length as u64, &mut &mut encoded[..]);
        self.0.splice(length_at..=length_at, encoded.into_iter().take(prost::length_delimiter_len(length)));
    }

    #[inline(always)]
    pub fn packet<R>(&mut self, body: impl FnOnce(&mut Self) -> R) -> R {
        self.message(1, body)
    }

    /// An entry of one of the [`interned`] tables of strings.
    pub fn interned_text(&mut self, table: u32, iid: u32, text: &str) {
        self.message(table, |out| {
            out.number(interned::IID, iid);
            out.text(interned::TEXT, text);
        });
    }
}

/// `TracePacket`
pub mod packet {
    pub const CLOCK_SNAPSHOT: u32 = 6;
    pub const TIMESTAMP: u32 = 8;
    pub const SEQUENCE_ID: u32 = 10;
    pub const TRACK_EVENT: u32 = 11;
    pub const INTERNED_DATA: u32 = 12;
    pub const SEQUENCE_FLAGS: u32 = 13;
    pub const CLOCK_ID: u32 = 58;
    pub const DEFAULTS: u32 = 59;
    pub const TRACK_DESCRIPTOR: u32 = 60;
    pub const PERF_SAMPLE: u32 = 66;

    pub const STATE_CLEARED: u32 = 1;
}

/// `TracePacketDefaults`, and the messages in it
pub mod defaults {
    pub const TRACK_EVENT: u32 = 11;
    pub const PERF_SAMPLE: u32 = 12;
    pub const CLOCK_ID: u32 = 58;

    pub const TRACK_UUID: u32 = 11;
    pub const TIMEBASE: u32 = 1;
    pub const TIMEBASE_COUNTER: u32 = 4;
    pub const CPU_CLOCK: u32 = 1;
}

/// `ClockSnapshot` and its `Clock`
pub mod clock {
    pub const CLOCKS: u32 = 1;

    pub const ID: u32 = 1;
    pub const TIMESTAMP: u32 = 2;
    pub const IS_INCREMENTAL: u32 = 3;

    pub const BOOTTIME: u32 = 6;
    /// The first id that each sequence defines for itself.
    pub const OF_SEQUENCE: u32 = 64;
}

/// `TrackEvent`
pub mod event {
    pub const CATEGORY_IID: u32 = 3;
    pub const ANNOTATION: u32 = 4;
    pub const TYPE: u32 = 9;
    pub const NAME_IID: u32 = 10;
    pub const TRACK_UUID: u32 = 11;
    pub const NAME: u32 = 23;
    pub const DOUBLE_COUNTER_VALUE: u32 = 44;
    pub const FLOW_ID: u32 = 47;
    pub const TERMINATING_FLOW_ID: u32 = 48;

    pub const SLICE_BEGIN: u32 = 1;
    pub const SLICE_END: u32 = 2;
    pub const INSTANT: u32 = 3;
    pub const COUNTER: u32 = 4;
}

/// `DebugAnnotation`
pub mod annotation {
    pub const NAME_IID: u32 = 1;
    pub const BOOL: u32 = 2;
    pub const UNSIGNED: u32 = 3;
    pub const SIGNED: u32 = 4;
    pub const DOUBLE: u32 = 5;
    pub const STRING: u32 = 6;
    pub const POINTER: u32 = 7;
    pub const NAME: u32 = 10;
}

/// `InternedData`, and the messages in it
pub mod interned {
    pub const CATEGORIES: u32 = 1;
    pub const EVENT_NAMES: u32 = 2;
    pub const ANNOTATION_NAMES: u32 = 3;
    pub const FUNCTION_NAMES: u32 = 5;
    pub const FRAMES: u32 = 6;
    pub const CALLSTACKS: u32 = 7;
    pub const MAPPING_PATHS: u32 = 17;
    pub const SOURCE_PATHS: u32 = 18;
    pub const MAPPINGS: u32 = 19;

    pub const IID: u32 = 1;
    pub const TEXT: u32 = 2;
    pub const MAPPING_PATH_ID: u32 = 7;
    pub const FRAME_FUNCTION_ID: u32 = 2;
    pub const FRAME_MAPPING_ID: u32 = 3;
    pub const FRAME_OFFSET: u32 = 4;
    pub const FRAME_SOURCE_ID: u32 = 5;
    pub const FRAME_LINE: u32 = 6;
    pub const CALLSTACK_FRAME_ID: u32 = 2;
}

/// `TrackDescriptor`, and the messages in it
pub mod track {
    pub const UUID: u32 = 1;
    pub const NAME: u32 = 2;
    pub const PROCESS: u32 = 3;
    pub const THREAD: u32 = 4;
    pub const PARENT_UUID: u32 = 5;
    pub const COUNTER: u32 = 8;
    pub const CHILD_ORDERING: u32 = 11;
    pub const ORDER_RANK: u32 = 12;
    pub const DESCRIPTION: u32 = 14;
    pub const MERGE_BEHAVIOR: u32 = 15;
    pub const MERGE_KEY: u32 = 17;
    pub const PROCESS_ORDERING: u32 = 19;

    pub const CHILDREN_BY_RANK: u32 = 3;
    pub const MERGE_BY_KEY: u32 = 3;
    pub const PROCESSES_BY_RANK: u32 = 1;

    pub const PID: u32 = 1;
    pub const COMMAND: u32 = 2;
    pub const PROCESS_NAME: u32 = 6;
    pub const TID: u32 = 2;
    pub const THREAD_NAME: u32 = 5;
    pub const UNIT: u32 = 3;
    pub const UNIT_NAME: u32 = 6;

    pub const NANOSECONDS: u32 = 1;
    pub const BYTES: u32 = 3;
}

/// `PerfSample`
pub mod sample {
    pub const PID: u32 = 2;
    pub const TID: u32 = 3;
    pub const CALLSTACK_IID: u32 = 4;
    pub const CPU_MODE: u32 = 5;
    pub const TIMEBASE_COUNT: u32 = 6;

    pub const USER_MODE: u32 = 2;
}
