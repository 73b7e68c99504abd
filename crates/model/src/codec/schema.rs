//! Tool schemas in a form that providers accept. One schema that is refused fails every request,
//! and those of MCP servers and plugins can hold anything.

use std::borrow::Cow;

use lanyard_protocol::ToolSpec;
use serde_json::{Map, Value, json};

use super::json::Lenient;

const COMBINATORS: [&str; 3] = ["oneOf", "anyOf", "allOf"];

/// The root must be a plain object, so alternatives there are folded into one set of properties.
pub fn parameters(tool: &ToolSpec) -> Cow<'_, Value> {
    let schema = &*tool.parameters;
    let combined = COMBINATORS.iter().any(|keyword| schema.get(keyword).is_some());
    if schema["type"] == "object" && schema["properties"].is_object() && !combined {
        return Cow::Borrowed(schema);
    }
    let mut root = schema.as_object().cloned().unwrap_or_default();
    root.retain(|keyword, _| !COMBINATORS.contains(&keyword.as_str()));
    let branches = COMBINATORS.iter().flat_map(|keyword| schema[keyword].items());
    let properties = branches.chain([schema]).filter_map(|schema| schema["properties"].as_object()).flatten();
    root.insert(
        "properties".into(),
        Map::from_iter(properties.map(|(name, schema)| (name.clone(), schema.clone()))).into(),
    );
    root.insert("type".into(), "object".into());
    Cow::Owned(root.into())
}

/// Moonshot's dialect: tuples use `prefixItems`, and `type` goes inside the branches of `anyOf`.
pub fn narrow(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    if keywords.get("items").is_some_and(Value::is_array) {
        let items = keywords.shift_remove("items");
        keywords.insert("prefixItems".into(), items.unwrap_or_else(|| json!([])));
    }
    let shared_type = keywords.contains_key("anyOf").then(|| keywords.shift_remove("type")).flatten();
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => named.values_mut().for_each(narrow),
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(branches)) => {
                for branch in branches {
                    if let (Some(branch), Some(shared), "anyOf") =
                        (branch.as_object_mut(), &shared_type, keyword.as_str())
                    {
                        branch.entry("type").or_insert_with(|| shared.clone());
                    }
                    narrow(branch);
                }
            }
            ("items" | "additionalProperties", inner) => narrow(inner),
            _ => {}
        }
    }
}
