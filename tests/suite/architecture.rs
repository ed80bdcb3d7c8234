//! Checks what `docs/architecture.md` says about the source: its layers, and its schema file.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use crate::support::{App, get_string};

/// A path from the crate's root, such as `["store", "queries", "drafts"]`.
type ModulePath = Vec<String>;

fn get_source_directory() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

/// The top-level modules, in the order of the table in `docs/architecture.md`.
fn list_documented_layers() -> Vec<&'static str> {
    let page = include_str!("../../docs/architecture.md");
    let section = page.split("\n## ").find(|section| section.starts_with("Modules")).unwrap();
    let cells = section.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    cells.map(|name| name.trim_end_matches(".rs").trim_end_matches('/')).collect()
}

/// Expands `a::{b, c::d}` to `[a, b]` and `[a, c, d]`.
fn flatten_use_tree(tree: &str) -> Vec<ModulePath> {
    let (mut paths, mut path, mut brace_depths) = (Vec::new(), Vec::new(), vec![0]);
    for part in format!("{tree},").split_inclusive(['{', '}', ',']) {
        let (text, delimiter) = part.split_at(part.len() - 1);
        path.extend(
            text.split("::")
                .filter_map(|segment| segment.split_whitespace().next())
                .map(str::to_owned),
        );
        if delimiter == "{" {
            brace_depths.push(path.len());
            continue;
        }
        paths.extend((!text.trim().is_empty()).then(|| path.clone()));
        if delimiter == "}" {
            brace_depths.pop();
        }
        path.truncate(*brace_depths.last().unwrap());
    }
    paths
}

/// Adds each module under `directory` with each path that it imports. Test code is not included.
fn collect_imports(
    directory: &Path,
    parent: &[String],
    imports: &mut Vec<(ModulePath, ModulePath)>,
) {
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        let mut module = parent.to_vec();
        let name = path.file_stem().unwrap().to_str().unwrap();
        module.extend((name != "mod").then(|| name.to_owned()));
        if path.is_dir() && name != "tests" {
            collect_imports(&path, &module, imports);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let source = fs::read_to_string(&path).unwrap();
            let code =
                source.split("\nmod tests {").next().unwrap().replace("\npub use ", "\nuse ");
            let trees = code.split("\nuse ").skip(1).map(|rest| rest.split(';').next().unwrap());
            for path in trees.flat_map(flatten_use_tree) {
                let super_count = path.iter().take_while(|segment| *segment == "super").count();
                let target = match path[0].as_str() {
                    "crate" => path[1..].to_vec(),
                    "super" => {
                        [&module[..module.len() - super_count], &path[super_count..]].concat()
                    }
                    _ => continue,
                };
                imports.push((module.clone(), target));
            }
        }
    }
}

fn list_imports() -> Vec<(ModulePath, ModulePath)> {
    let mut imports = Vec::new();
    collect_imports(&get_source_directory(), &[], &mut imports);
    assert!(imports.len() > 500, "only {} imports were parsed", imports.len());
    imports
}

#[test]
fn imports_point_down_the_documented_layers() {
    let layers = list_documented_layers();
    let find_layer = |module: &ModulePath| {
        let index = layers.iter().position(|layer| *layer == module[0]);
        index.unwrap_or_else(|| panic!("docs/architecture.md does not list {}", module[0]))
    };
    for (module, target) in list_imports() {
        assert!(find_layer(&module) <= find_layer(&target), "{module:?} imports {target:?}");
        let is_above_service =
            module[0] != "app" && find_layer(&module) < find_layer(&vec!["service".to_owned()]);
        let is_private_to_service =
            ["store", "executor", "rules", "verify"].contains(&target[0].as_str());
        assert!(!(is_above_service && is_private_to_service), "{module:?} imports {target:?}");
    }
}

#[test]
fn sibling_directories_have_no_import_cycle() {
    let to_directory = |module: &[String]| {
        Some(get_source_directory().join(module.join("/"))).filter(|path| path.is_dir())
    };
    let mut edges = BTreeSet::new();
    for (module, target) in list_imports() {
        let Some(depth) = module.iter().zip(&target).position(|(left, right)| left != right) else {
            continue;
        };
        edges.extend(to_directory(&module[..=depth]).zip(to_directory(&target[..=depth])));
    }
    assert!(edges.len() > 20, "{edges:?}");

    // An edge whose target imports nothing is in no cycle.
    loop {
        let sources: BTreeSet<_> = edges.iter().map(|(source, _)| source.clone()).collect();
        if edges.extract_if(.., |(_, target)| !sources.contains(target)).count() == 0 {
            break;
        }
    }
    assert_eq!(edges, BTreeSet::new());
}

#[test]
fn schema_file_has_every_column() {
    let app = App::start();
    let query = if app.store.is_postgres() {
        "SELECT table_name::text, column_name::text FROM information_schema.columns
         JOIN information_schema.tables USING (table_schema, table_name)
         WHERE table_schema = current_schema() AND table_type = 'BASE TABLE'"
    } else {
        "SELECT tables.name AS table_name, columns.name AS column_name
         FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
         WHERE tables.type = 'table'"
    };
    let schema = include_str!("../../src/store/schema.rs");

    let rows = app.store.connect_sql().query_rows(query);

    assert!(rows.len() > 100);
    for row in rows.iter().filter(|row| row["table_name"] != "__diesel_schema_migrations") {
        let (table, column) = (get_string(&row["table_name"]), get_string(&row["column_name"]));
        let definition = schema
            .split(&format!("    {table} ("))
            .nth(1)
            .unwrap_or_default()
            .split('}')
            .next()
            .unwrap();
        let is_defined = definition.contains(&format!(" {column} ->"))
            || definition.contains(&format!("sql_name = \"{column}\""));
        assert!(is_defined, "src/store/schema.rs lacks {table}.{column}");
    }
}
