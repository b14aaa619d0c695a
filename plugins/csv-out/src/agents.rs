//! `agent_info.csv`: the CPU nodes and GPUs of a machine.

use crate::row::{Row, header};
use rocprof_rs_plugin_api::view::{Catalog, TrackInfo};
use rocprof_rs_plugin_api::{Field, Key, TrackRole, Value};
use std::collections::BTreeMap;

/// In lower case, these are the driver's own names for a node's properties, and so the keys of its fields.
const NUMBERS: &str = "Cpu_Cores_Count Simd_Count Cpu_Core_Id_Base Simd_Id_Base Max_Waves_Per_Simd Lds_Size_In_Kb \
    Gds_Size_In_Kb Num_Gws Wave_Front_Size Num_Xcc Cu_Count Array_Count Num_Shader_Banks Simd_Arrays_Per_Engine \
    Cu_Per_Simd_Array Simd_Per_Cu Max_Slots_Scratch_Cu Gfx_Target_Version Vendor_Id Device_Id Location_Id Domain \
    Drm_Render_Minor Num_Sdma_Engines Num_Sdma_Xgmi_Engines Num_Sdma_Queues_Per_Engine Num_Cp_Queues \
    Max_Engine_Clk_Ccompute Max_Engine_Clk_Fcompute Sdma_Fw_Version Fw_Version Capability Cu_Per_Engine \
    Max_Waves_Per_Cu Family_Id Workgroup_Max_Size Grid_Max_Size Local_Mem_Size Hive_Id Gpu_Id Workgroup_Max_Dim_X \
    Workgroup_Max_Dim_Y Workgroup_Max_Dim_Z Grid_Max_Dim_X Grid_Max_Dim_Y Grid_Max_Dim_Z";
const TEXTS: &str = "Name Vendor_Name Product_Name Model_Name";

struct Agent<'a> {
    catalog: &'a Catalog<'a>,
    track: &'a TrackInfo<'a>,
}

impl<'a> Agent<'a> {
    fn field(&self, name: &str) -> Option<Value<'a>> {
        let field = self.track.fields.iter().rev().find(|field| self.catalog.key_name(field.key) == name);
        field.map(|field| field.value)
    }

    fn host(&self) -> Option<&'a str> {
        Field::find(&self.track.fields, Key::HOST)?.as_str()
    }

    fn number(&self, name: &str) -> Option<u64> {
        let quotient = |a, b| self.number(a)?.checked_div(self.number(b)?);
        let stated = self.field(name).and_then(|value| value.as_u64());
        match name {
            // Older drivers know no GPU of several dies, and leave the count out.
            "num_xcc" => return Some(stated.unwrap_or(1).max(1)),
            // The driver repeats the CPU's clock on each GPU, and rocprofv3 does not.
            "max_engine_clk_ccompute" if self.track.role == TrackRole::DEVICE => return Some(0),
            _ => {}
        }
        stated.or_else(|| match name {
            "family_id" => None,
            // A CPU has none of a GPU's parts.
            _ if self.track.role == TrackRole::NODE => Some(0),
            "num_shader_banks" => quotient("array_count", "simd_arrays_per_engine"),
            "cu_per_engine" => quotient("cu_count", "num_shader_banks"),
            "max_waves_per_cu" => self.number("simd_per_cu")?.checked_mul(self.number("max_waves_per_simd")?),
            _ => None,
        })
    }

    fn write(&self, node: u64, row: &mut Row) {
        row.number(self.field("node_id").and_then(|id| id.as_u64()).unwrap_or(node)).number(node);
        row.text(if self.track.role == TrackRole::DEVICE { "GPU" } else { "CPU" });
        for heading in NUMBERS.split_whitespace() {
            row.known(self.number(&heading.to_lowercase()));
        }
        for heading in TEXTS.split_whitespace() {
            row.text(self.field(&heading.to_lowercase()).and_then(|text| text.as_str()).unwrap_or_default());
        }
        row.end();
    }
}

/// The node of a device or of a CPU.
pub fn node(track: &TrackInfo) -> Option<u64> {
    Field::find(&track.fields, Key::NODE)?.as_u64()
}

/// The whole file for each machine that has agents.
pub fn files<'a>(catalog: &'a Catalog<'a>) -> BTreeMap<&'a str, Vec<u8>> {
    let tracks =
        catalog.tracks.iter().filter(|track| matches!(track.role, TrackRole::DEVICE | TrackRole::NODE));
    let agents = tracks.map(|track| Agent { catalog, track });
    let by_place: BTreeMap<_, _> =
        agents.filter_map(|agent| Some(((agent.host()?, node(agent.track)?), agent))).collect();
    let mut files = BTreeMap::new();
    for ((host, node), agent) in by_place {
        let start = || header(&format!("Node_Id Logical_Node_Id Agent_Type {NUMBERS} {TEXTS}"));
        agent.write(node, &mut Row(files.entry(host).or_insert_with(start)));
    }
    files
}
