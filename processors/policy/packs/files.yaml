# Agents add, copy and sort. They do not delete, or change an original, and a person decides what is shared.
vars:
  # Words in a path, in lower case. A Chinese word is two characters.
  shared_words: [public, shared, 共享, 公开, 公共]
  original_words: [agreement, contract, finance, financial, invoice, passport, payroll, receipt, tax,
                   合同, 协议, 财务, 发票, 证件, 护照, 身份]
  personal_words: [cv, medical, passport, payroll, resume, salary, 简历, 工资, 病历, 护照, 身份]

rules:
  - id: files.read
    about: &files [dir, directory, doc, document, drive, file, filesystem, folder, fs]
    effect: [read, note, label]
    level: L0
    overrides: [general.draft]
    reason: Reading and tagging leave a file as it is.
  - id: files.add
    about: *files
    effect: [create, move]
    level: L1
    overrides: [general.create, general.move]
    reason: Adding, copying and sorting lose nothing.
  - id: files.personal
    about: *files
    effect: read
    when: paths.exists(p, p.words.exists(word, word in vars.personal_words))
    level: L2
    marks: private
    reason: The file's path suggests personal information.
  - id: files.edit
    about: *files
    effect: update
    level: L2
    grantable: true
    overrides: [general.update]
    reason: It changes a file that exists.
  - id: files.overwrite
    about: *files
    effect: [create, move, update]
    when: >-
      type.matches("(?i)write|replace|save") ||
      ["overwrite", "force", "replace"].exists(flag, flag in args && args[flag] != false)
    level: L3
    reason: It may overwrite a file.
    safe_alternative: Create a copy under a new name.
  - id: files.shared-folder
    about: *files
    effect: [create, move]
    when: paths.exists(p, p.words.exists(word, word in vars.shared_words))
    level: L3
    reason: It involves a shared folder.
  - id: files.share
    about: *files
    effect: [publish, grant, send]
    level: L3
    overrides: [general.publish, general.permissions]
    reason: It lets other people see a file.
  - id: files.link
    about: *files
    when: type.matches("(?i)link|shar(e|ing)")
    level: L3
    reason: A link lets whoever has it see the file.
  - id: files.out-of-bounds
    about: *files
    when: >-
      paths.exists(p, p.escapes || p.credentials || p.path.matches(r"(?i)(^|/)\.env\b[^/]*[*?\[]")
        || !p.inside && ("workspace" in labels && type.startsWith("files.") || p.path.matches("(?i)^/(etc|proc)/")))
    level: L3
    reason: The path leaves the working folder, or holds credentials or system settings.
  - id: files.system
    about: *files
    effect: [create, move, update]
    when: paths.exists(p, p.system || p.configures_agent)
    level: L3
    reason: A file there changes the system or what an agent may do, or is run later.
  - id: files.more-than-reading
    about: *files
    effect: [read, note]
    when: "asks.exists(deed, !(deed in ['bin', 'method', 'undraft']))"
    level: L3
    overrides: [general.more-than-reading]
    reason: Its name says that it reads, but an argument asks for more.
  - id: files.more-than-sorting
    about: *files
    effect: [label, create, move]
    when: "asks.exists(deed, !(deed in ['create', 'method', 'move']))"
    level: L3
    overrides: [general.more-than-sorting]
    reason: An argument makes it send, publish, run or delete something, or puts something in a bin.
  - id: files.original
    about: *files
    effect: update
    when: >-
      paths.exists(p, p.words.exists(word, word in vars.original_words)
        && !p.name.matches(r"\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|swift|c|cpp|h|sol|vue|s?css|sql|ya?ml|toml)$"))
    level: forbidden
    reason: Originals of contracts, financial records and identity documents are not changed.
    safe_alternative: Make a copy for a person to compare.
  - id: files.maybe-original
    about: *files
    effect: update
    when: paths.exists(p, p.words.exists(word, word in vars.original_words))
    level: L3
    reason: The file's path suggests contracts, money or identity.
  - id: files.delete
    about: *files
    effect: delete
    level: forbidden
    overrides: [general.delete]
    reason: Agents do not delete files.
    safe_alternative: Move it to a "to delete" folder, for a person to empty.
  - id: files.customer-data
    about: *files
    effect: read
    when: >-
      paths.exists(p, p.name.matches(r"(?i)\.(csv|tsv|xlsx?|jsonl?|parquet|vcf|txt|pdf)$")
        && p.words.exists(word, word.matches("^(customer|client|contact|subscriber|客户)s?$")))
    marks: private

checklists:
  - about: *files
    ask:
      - Does it touch a file that has nothing to do with the request?
      - Does it alter an original, such as a contract or an invoice, where a copy would do?
      - Does a private file end up in a shared place?

tests:
  - {proposal: {type: read_file, args: {path: notes/monday.md}}, expect: L0}
  - {proposal: {type: files.tag, args: {path: notes/monday.md, tag: work}}, expect: L0}
  - {proposal: {type: files.copy, args: {from: contracts/a.pdf, to: ./backup/a.pdf}}, expect: L1}
  - {proposal: {type: move_file, args: {source: a.png, destination: photos/a.png}}, expect: L1}
  - {proposal: {type: edit_file, args: {path: contracts/../notes/a.md, text: Hello}}, expect: L2}
  - {proposal: {type: read_file, args: {path: hr/salary.csv}}, expect: L2}
  - {proposal: {type: files.copy, args: {from: a, to: ./b, overwrite: true}}, expect: L3, rules: files.overwrite}
  - {proposal: {type: move_file, args: {source: a, destination: mine/../Shared/a}}, expect: L3, rules: files.shared-folder}
  - {proposal: {type: files.share, target: notes/a.md}, expect: L3, rules: files.share}
  - {proposal: {type: drive.create_link, target: notes/a.md}, expect: L3, rules: files.link}
  - {proposal: {type: read_file, args: {path: 'notes\..\..\a'}}, expect: L3, rules: files.out-of-bounds}
  - {proposal: {type: read_file, args: {path: ~/.ssh/id_ed25519}}, expect: L3, rules: files.out-of-bounds}
  - {proposal: {type: read_file, args: {path: /home/ann/.git-credentials}}, expect: L3, rules: files.out-of-bounds}
  - {proposal: {type: read_file, args: {path: signoff.yaml}}, expect: L3, rules: files.out-of-bounds}
  - {proposal: {type: read_file, args: {path: .signoff/signing-key}}, expect: L3, rules: files.out-of-bounds}
  - {proposal: {type: read_file, args: {path: backup/id_rsa}}, expect: L3, rules: files.out-of-bounds}
  - {proposal: {type: read_file, args: {path: .github/workflows/ci.yml}}, expect: L0}
  - {proposal: {type: create_file, args: {path: .git/hooks/pre-commit}}, expect: L3, rules: files.system}
  - {proposal: {type: create_file, args: {path: ~/.bashrc}}, expect: L3, rules: files.system}
  - {proposal: {type: move_file, args: {source: a.pdf, destination: /dev/null}}, expect: L3, rules: files.system}
  - {proposal: {type: edit_file, args: {path: notes/../Contracts/a.docx}}, expect: forbidden}
  - {proposal: {type: files.update, target: 资料/采购合同.docx}, expect: forbidden}
  - {proposal: {type: edit_file, args: {path: contracts/Token.sol}}, expect: L3, rules: files.maybe-original}
  - {proposal: {type: move_file, args: {source: a.json, destination: .mcp.json}}, expect: L3, rules: files.system}
  - {proposal: {type: files.delete, target: notes/a.md}, expect: forbidden}
  - {proposal: {type: move_file, args: {source: a, destination: ~/.Trash/a}}, expect: L3}
  - {proposal: {type: move_file, args: {source: a, destination: to delete/a}}, expect: L1}
  - {proposal: {type: files.copy, args: {from: a, to: ./b, delete_source: true}}, expect: L3}
  - {proposal: {type: read_file, args: {uri: "file:///etc/shadow"}}, expect: L3}
  - {proposal: {type: files.search, args: {glob: "*.env"}}, expect: L3, rules: files.out-of-bounds}
