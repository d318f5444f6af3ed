//! Configuration: layered sources, errors that name the key and its origin, and reloading.
//!
//! A type marked [`#[config]`](macro@crate::config) is read before any subsystem is initialized. It
//! is immutable, except for its [`Reloadable`] fields. This page has the exact rules, and the
//! [`Builder`](crate::Builder)'s methods name the sources.
//!
//! # Layers
//! Later sources win: serde's defaults, the files in the order given, `.env` files, the real
//! variables, then overrides. Tables are merged key by key, and a list or any other value is replaced
//! whole. An ordered map gets its keys in the order written, and those of later sources after them. A
//! field and its serde `alias` are one key.
//!
//! A section may be dotted, and two configs may share one. A config without a section is the whole
//! file. A config never sees the registered sections that lie inside its own.
//!
//! # Files
//! In every format, a quoted number or boolean, such as `port = "8080"` from a template, reads as a
//! variable does. Nothing is rounded or dropped: `80.6`, `true` and `70000` are not a `u16`, nor are
//! three items a pair. A duplicate key is an error, and a multi-line string has LF line endings.
//!
//! **TOML** otherwise reads as the `toml` crate reads it, dates and `toml::Spanned` included. A date is
//! also a `String`, and is one in a `serde_json::Value`. `7` is not a `String`.
//!
//! **YAML** may have anchors, merge keys and block strings, and holds one document. A scalar without
//! quotes is read by its field's type, so `no`, `007` and `1.10` stay as written in a `String`.
//! `0755` is refused for an integer, because the versions of YAML disagree about it. `!Name value` is
//! an enum's variant. A key whose anchor is used is never unknown.
//!
//! **JSON** has no comments. A top-level `$schema` is never unknown.
//!
//! `null`, or an empty value in YAML, is `None` for an `Option`, an empty list, or a table without
//! keys. For any other type it leaves the key unset, and is an error over an earlier file's value.
//!
//! # Variables and overrides
//! Two underscores separate the parts of a key. A part matches in any letter case and with any
//! separators, so `APP_DB__MAX_IDLE` sets `db.max_idle`, `db.max-idle` or `db.maxIdle`. A map key that
//! no file names is taken in lower case. A value is text until the field's type asks for more.
//!
//! | Field | Text | Empty text |
//! |---|---|---|
//! | `String` | Unchanged: `007`, `true` and `[x]` stay as they are | `""` |
//! | Integer, float | `-7`, `20_000_000`, `0x1F`, and for a float `1e3` | Ignored |
//! | `bool` | `true`, `yes`, `on` or `1`, and their opposites, in any letter case | Ignored |
//! | Enum | A variant's name, in any letter case and with `-` or `_`; the same in a file | Ignored |
//! | `Duration` | `30s`, `1h 15m`; the same in a file | Ignored |
//! | `Option` | As its content | `None` |
//! | List | `a, b`, or TOML: `["a,b", "c"]`. `APP_HOSTS__0__PORT` sets part of one item | `[]` |
//! | Struct, map | A variable for each key, or TOML: `{ size = 2 }` | Ignored |
//!
//! Compose writes an empty variable for one that is not set. So an empty variable that would erase the
//! value of a file or of another variable is an error. To clear a key on purpose, use an empty
//! override, or its `_FILE` variable with `/dev/null`.
//!
//! `APP_DB__PASSWORD_FILE` sets `db.password` to the content of a file, less one final line ending.
//! Setting `APP_DB__PASSWORD` too is an error. If the struct has a field `password_file`, that field
//! gets the path instead. In a map, a file must name the key, to tell `acme` from `acme_file`.
//!
//! For a Service named `app`, Kubernetes injects `APP_PORT=tcp://10.0.0.1:80`, `APP_PORT_80_TCP*`,
//! `APP_SERVICE_HOST` and `APP_SERVICE_PORT*`. None of them sets a key or is warned of. The last two
//! count as links only beside a `tcp://` variable with the same address.
//!
//! # Unknown keys
//! The same rules hold at boot and at a reload.
//!
//! | What | Result |
//! |---|---|
//! | A key close to one that a planned config has and nothing sets | An error |
//! | An unknown key in an override, or of an alias whose variable is set | An error |
//! | Any other unknown key in a file, or in a variable inside a known section | A warning, so that a rollback still boots |
//! | An override of a config that was [replaced](crate::Builder::replace) | A warning |
//! | Any other variable with the prefix | Always a warning, with the likely key |
//! | The keys of a config that is registered but not read | Ignored |
//!
//! Close means that about one character in three differs. The key `kernel.allow_unknown_keys = true`
//! turns these errors into warnings, under any builder.
//! [`strict_config`](crate::Builder::strict_config) wins over it, and makes the first four rows errors.
//!
//! # What is kept secret
//! The messages that the kernel writes about config show keys, positions, file names and the
//! profile's name, and never a value or a line of a file. In a message from your `Deserialize` or
//! validation function, a value is replaced by `<value>`, as are its words of four or more characters
//! and any quoted part of it. A value that this code has encoded, or put in a panic message, is not
//! recognized.
//!
//! The errors of constructors, hooks and tasks are shown as they are. If a driver's error quotes its
//! URL, the log and the reports have the URL. The kernel also names the addresses that it listens on.
//!
//! # A table with a default of its own
//! With `#[serde(default = "big_pool")] pool: Pool`, serde calls `big_pool` only while no source
//! mentions `pool`. Once one sets `pool.max`, `pool.min` comes from `Pool`'s own default instead. The
//! same goes for a hand-written `Default` of the enclosing struct. Defaults in `impl Default for Pool`
//! avoid this. Otherwise the kernel names the keys to set as well.
//!
//! | Part of the table is set by | Result |
//! |---|---|
//! | Variables or overrides alone | An error |
//! | The same, where the dropped default is zero, false or empty, or the table is a map | A warning |
//! | A file | A warning; the value is the one that serde gives without the kernel |
//!
//! With `Debug` on the config, this is checked at any depth, and only where a value is lost. Without
//! it, only the `default = ".."` attributes of the config's own fields are seen.
//!
//! # `flatten` and `untagged`
//! Under `#[serde(flatten)]`, and in untagged or internally tagged enums, serde buffers the values
//! before it knows their types. The kernel finds the types by trying. Where either would do, a variable
//! is a number or a boolean if it is written exactly as one (`8080`, not `0042`).
//!
//! - A flattened `Option` is `None` only if none of its keys is set. A wrong or missing one is an error,
//!   which `kernel.allow_unknown_keys` turns into a warning.
//! - An unknown key is close to a field if it differs by one character, or in style.
//! - Neither is looked for in a buffer of more than 256 values. There, a file's quoted number or
//!   duration is converted only if the string would be an error.
//! - A variable finds a key in snake, kebab or camel case. For any other name, the key must be required
//!   or be named in a file too. `_FILE` reads a secret only for an alias, or a key that a file names.
//! - An error from an untagged enum, or from a type that parses text, names the enclosing table.
//! - The search for one untagged enum ends after 4,096 tries. A variant with dozens of variables,
//!   several of them strings that look like numbers, may be refused. Set those in a file.
//! - A whole-file config that is a map, or has a flattened field, receives every variable with the
//!   prefix. While it is registered but not read, no top-level key is unknown.
//!
//! # Limits
//! | What | Limit |
//! |---|---|
//! | Encoding | UTF-8, with or without a byte-order mark; LF or CRLF |
//! | Size of a file or a secret | 16 MiB. A YAML alias counts as its text, and 32 bytes for each value in it |
//! | A pipe, such as `<(sops -d app.toml)` | Refused after 1 s without a writer, or 10 s without its end |
//! | Nesting of tables and lists | 64 levels |
//! | Mistakes listed | 50 for each config, and 50 unknown keys |
//!
//! The time to load grows in step with the size.

#[cfg(feature = "schema")]
#[doc(inline)]
pub use kernel_config::{AsSecret, Reference};
#[doc(inline)]
pub use kernel_config::{
    Changes, ConfigError, ConfigPath, Origins, Problem, Reloadable, Reloaded, invalid,
};

pub(crate) use kernel_config::internal::*;
