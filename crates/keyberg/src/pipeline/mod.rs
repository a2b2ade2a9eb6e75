//! The one write pipeline: `conform -> key -> reduce -> locate -> decide -> write -> commit`.
//!
//! It is public so that keyberg's other crates can add forms of write, and may change in any release.

mod attempt;
mod call;
mod commit;
mod conform;
pub mod distributed;
mod edit;
mod incoming;
mod locate;
mod mapping;
mod output;
mod plan;
mod policy;
mod prepare;
mod regrouped;
mod shelf;
mod thin;
mod unique;

pub(crate) use attempt::{delete, is_copy_on_write};
pub(crate) use call::run;
pub(crate) use conform::Conformer;
pub use edit::{Edit, EditKind};
pub use incoming::Incoming;
pub use keyberg_lookup::{Entry, KeyGroup, key_groups, par_key_groups};
pub use keyberg_table::RowAt;
pub use mapping::{Fill, Mapping};
pub use output::{Output, Trace, Written, with_labels};
pub use plan::{Decision, Plan, RowSet};
pub use policy::{Context, Form, Policy, Reading};
pub(crate) use prepare::Preparation;
pub use shelf::Shelf;

pub use crate::get::locate as locate_keys;
pub use crate::input::{OpenSource, unreadable};
pub use crate::settings::{Budget, FEW_ROWS};
