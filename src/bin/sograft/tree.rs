//! `tree`: the dependency graph as text, DOT or JSON.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};

use serde::Serialize;

use crate::Outcome;
use crate::args::Tree;
use crate::output::{self, BAD, BOLD, DIM, Report};
use crate::survey::{Edge, Summary, Survey, Why};
use crate::text::Text;

pub fn tree(tree: &Tree) -> Outcome {
    let survey = Survey::of(&tree.lib, &tree.search);
    let graph = Graph {
        summary: survey.summary(),
        edges: &survey.edges,
        all_tried: tree.tried,
    };
    match tree.dot {
        true => output::print(|out| graph.write_dot(out))?,
        false => graph.print(tree.json)?,
    }
    survey.require_files()
}

#[derive(Serialize)]
struct Graph<'a> {
    #[serde(flatten)]
    summary: Summary<'a>,
    edges: &'a [Edge],
    #[serde(skip)]
    all_tried: bool,
}

impl Report for Graph<'_> {
    /// Lists a library's needs under the edge that first asked for it, which is the one searched.
    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut needs: HashMap<Option<&Text>, Vec<(&Edge, bool)>> = HashMap::new();
        let mut seen = HashSet::new();
        for edge in self.edges {
            let is_first = seen.insert(edge.path.as_ref().unwrap_or(&edge.name));
            let siblings = needs.entry(edge.needed_by.as_ref()).or_default();
            siblings.push((edge, is_first));
        }

        let roots = needs.remove(&None).unwrap_or_default().into_iter();
        let mut stack: Vec<_> = roots
            .map(|root| (root, String::new(), String::new()))
            .collect();
        while let Some(((edge, is_first), branch, indent)) = stack.pop() {
            write!(out, "{branch}")?;
            let (name, rule) = (&edge.name, rule(edge));
            match &edge.path {
                None => writeln!(out, "{BAD}{name} => {}{BAD:#}", self.fault(edge))?,
                Some(_) if !is_first => writeln!(out, "{DIM}{name} (listed elsewhere){DIM:#}")?,
                Some(path) => writeln!(out, "{BOLD}{name}{BOLD:#} => {path} {DIM}({rule}){DIM:#}")?,
            }
            if self.all_tried || edge.path.is_none() {
                for tried in &edge.tried {
                    let (path, rule, reason) = (&tried.path, &tried.rule, &tried.reason);
                    writeln!(out, "{indent}  {DIM}tried {path} ({rule}): {reason}{DIM:#}")?;
                }
            }
            let path = edge.path.as_ref().filter(|_| is_first);
            let children = needs.remove(&path).unwrap_or_default();
            for (from_last, child) in children.into_iter().rev().enumerate() {
                let (branch, trunk) = if from_last == 0 {
                    ("└─ ", "   ")
                } else {
                    ("├─ ", "│  ")
                };
                stack.push((child, indent.clone() + branch, indent.clone() + trunk));
            }
        }
        Ok(())
    }
}

impl Graph<'_> {
    /// What went wrong with an edge that has no path. The error gives the details.
    fn fault(&self, edge: &Edge) -> &'static str {
        match self.summary.missing_libraries.contains(&edge.name) {
            true => "not found",
            false => "unusable",
        }
    }

    fn write_dot(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(
            out,
            "digraph libraries {{\n  rankdir=LR;\n  node [shape=box];"
        )?;
        let mut nodes = HashMap::new();
        for edge in self.edges {
            let (key, next) = (edge.path.as_ref().unwrap_or(&edge.name), nodes.len());
            let node = *nodes.entry(key).or_insert(next);
            if node == next {
                let (detail, colour) = match &edge.path {
                    Some(path) => (label(path), "black"),
                    None => (self.fault(edge).into(), "red"),
                };
                let name = label(&edge.name);
                writeln!(
                    out,
                    r#"  n{node} [label="{name}\n{detail}", color={colour}];"#
                )?;
            }
            if let Some(parent) = edge.needed_by.as_ref().and_then(|path| nodes.get(path)) {
                let rule = rule(edge);
                writeln!(out, r#"  n{parent} -> n{node} [label="{rule}"];"#)?;
            }
        }
        writeln!(out, "}}")
    }
}

fn rule(edge: &Edge) -> String {
    edge.rule.as_ref().map(Why::to_string).unwrap_or_default()
}

/// Graphviz reads backslash escapes and HTML entities inside a quoted label.
fn label(text: &Text) -> String {
    let escaped = text.to_string().replace('\\', r"\\").replace('"', r#"\""#);
    escaped.replace('&', "&amp;")
}
