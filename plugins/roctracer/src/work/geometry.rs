//! The size of a launch.

use rocprof_rs_plugin_api::{Field, Key};

/// As a call gives it.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Geometry {
    /// In blocks.
    pub grid: [u32; 3],
    pub block: [u32; 3],
}

/// As a packet gives it.
#[derive(Clone, Copy)]
pub struct Extent {
    pub threads: [u32; 3],
    pub block: [u16; 3],
    /// What the kernel declares and what the launch asks for, together.
    pub lds_bytes: u32,
}

impl Geometry {
    #[inline]
    pub fn fields(&self) -> [Field<'static>; 6] {
        let (Self { grid, block }, field) = (self, Field::new);
        [
            field(Key::GRID_X, grid[0]),
            field(Key::GRID_Y, grid[1]),
            field(Key::GRID_Z, grid[2]),
            field(Key::BLOCK_X, block[0]),
            field(Key::BLOCK_Y, block[1]),
            field(Key::BLOCK_Z, block[2]),
        ]
    }
}

impl Extent {
    #[inline]
    pub fn geometry(&self) -> Geometry {
        let block = self.block.map(u32::from);
        Geometry { grid: [0, 1, 2].map(|axis| self.threads[axis].div_ceil(block[axis].max(1))), block }
    }

    /// Whether `geometry` says all that there is to say. It does not where the last block is not full.
    #[inline]
    pub fn is(&self, geometry: &Geometry) -> bool {
        (0..3).all(|axis| {
            u32::from(self.block[axis]) == geometry.block[axis]
                && geometry.grid[axis].checked_mul(geometry.block[axis]) == Some(self.threads[axis])
        })
    }

    pub fn thread_fields(&self) -> [Field<'static>; 3] {
        let [x, y, z] = self.threads;
        [Field::new(Key::THREADS_X, x), Field::new(Key::THREADS_Y, y), Field::new(Key::THREADS_Z, z)]
    }
}
