//! Transforms the derived schemas to match the request parser, which rejects unknown fields.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

const REFERENCE_PREFIX: &str = "#/components/schemas/";

/// Flattens every schema, closes those of request bodies, and removes the unused ones.
pub fn normalize_components(document: &mut Value) {
    let derived = document["components"]["schemas"].clone();
    visit_objects(document, &mut |schema| flatten_all_of(schema, &derived));
    let flat = document["components"]["schemas"].take();

    let (mut request_names, mut used_names) = (BTreeSet::new(), BTreeSet::new());
    visit_objects(&mut document["paths"], &mut |node| {
        if let Some(body) = node.get_mut("requestBody") {
            collect_references(body, &flat, &mut request_names);
        }
    });
    collect_references(&mut document["paths"], &flat, &mut used_names);
    for name in used_names {
        let mut schema = flat[&name].clone();
        if request_names.contains(&name) && schema.get("properties").is_some() {
            schema["additionalProperties"] = false.into();
        }
        document["components"]["schemas"][name] = schema;
    }
}

/// Calls `action` on every object, parents first.
pub fn visit_objects(value: &mut Value, action: &mut impl FnMut(&mut Value)) {
    if value.is_object() {
        action(value);
    }
    match value {
        Value::Object(members) => {
            members.values_mut().for_each(|child| visit_objects(child, action))
        }
        Value::Array(items) => items.iter_mut().for_each(|child| visit_objects(child, action)),
        _ => {}
    }
}

/// Removes `null` from the types that the schema of an `Option` allows.
pub fn remove_null_type(schema: &mut Value) {
    if let Some([type_name, null]) = schema.get("type").and_then(Value::as_array).map(Vec::as_slice)
        && null == "null"
    {
        schema["type"] = type_name.clone();
    }
    if let Some([inner, null]) = schema.get("oneOf").and_then(Value::as_array).map(Vec::as_slice)
        && null["type"] == "null"
    {
        let inner = inner.clone();
        replace_member(schema, "oneOf", &inner);
    }
}

/// Replaces `$ref` with the schema that it references.
pub fn inline_reference(schema: &mut Value, components: &Value) {
    if let Some(name) = get_reference_name(schema) {
        let target = &components[name];
        replace_member(schema, "$ref", target);
    }
}

fn get_reference_name(schema: &Value) -> Option<&str> {
    schema["$ref"].as_str()?.strip_prefix(REFERENCE_PREFIX)
}

/// The schema's own members, such as a field's description, override those of `replacement`.
fn replace_member(schema: &mut Value, name: &str, replacement: &Value) {
    let mut members = replacement.as_object().cloned().unwrap_or_default();
    let own = schema.as_object().into_iter().flatten().filter(|(other, _)| *other != name);
    members.extend(own.map(|(name, value)| (name.clone(), value.clone())));
    *schema = members.into();
}

/// `#[serde(flatten)]` is derived as `allOf`, which cannot be closed to other fields.
fn flatten_all_of(schema: &mut Value, components: &Value) {
    let Some(parts) = schema["allOf"].as_array().cloned() else { return };
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for mut part in parts {
        inline_reference(&mut part, components);
        flatten_all_of(&mut part, components);
        properties.extend(part["properties"].as_object().cloned().unwrap_or_default());
        required.extend(part["required"].as_array().cloned().unwrap_or_default());
    }
    let object = json!({"type": "object", "properties": properties, "required": required});
    replace_member(schema, "allOf", &object);
}

fn collect_references(value: &mut Value, components: &Value, names: &mut BTreeSet<String>) {
    visit_objects(value, &mut |schema| {
        if let Some(name) = get_reference_name(schema)
            && names.insert(name.to_owned())
        {
            collect_references(&mut components[name].clone(), components, names);
        }
    });
}
