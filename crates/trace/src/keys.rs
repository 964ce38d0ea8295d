//! Named keys: who may do what, in which project.

use serde::{Deserialize, Serialize};

use crate::Time;

/// The project of the agents that the server runs.
pub const OWN_PROJECT: &str = "agent-steps";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub enum Role {
    /// Sends traces and scores, and uses the proxy.
    Send,
    /// Reads, and changes nothing.
    Read,
    Full,
}

impl Role {
    pub const ALL: [Self; 3] = [Self::Send, Self::Read, Self::Full];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Send => "send",
            Self::Read => "read",
            Self::Full => "full",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|role| role.as_str().eq_ignore_ascii_case(name.trim()))
    }
}

/// Whom a request is from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Caller {
    /// The server's own work and its two tokens have none.
    pub key_name: Option<String>,
    pub role: Role,
    /// With none, it reaches all projects.
    pub project: Option<String>,
}

impl Caller {
    pub const OWNER: Self = Self { key_name: None, role: Role::Full, project: None };

    /// Whether it may do everything, everywhere.
    pub fn is_admin(&self) -> bool {
        self.role == Role::Full && self.project.is_none()
    }

    pub fn reaches(&self, project: Option<&str>) -> bool {
        self.project.is_none() || self.project.as_deref() == project
    }

    pub fn reaches_agents(&self) -> bool {
        self.reaches(Some(OWN_PROJECT))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NewKey {
    pub name: String,
    pub role: Role,
    /// Without it, the key is for all projects.
    pub project: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct CreatedKey {
    /// It is given only this once.
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct KeyEntry {
    pub name: String,
    pub role: Role,
    pub project: Option<String>,
    pub created_at: Time,
    pub revoked_at: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct KeyList {
    pub keys: Vec<KeyEntry>,
}
