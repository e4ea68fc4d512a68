# For agents that write code. They may read, branch, commit and open pull requests. A reviewer sees each edit and build.
# A person sees what is dangerous or unknown. Nobody pushes to main or deploys to production.
vars:
  protected_branches: [main, master, trunk, prod, production]
  production_names: [prod, production, prd, live]
  # The rest are RE2 patterns. These five are tried on the path of each file that would change.
  test_files: '(?i:(^|/)(tests?|specs?|__tests__|e2e)(/|$)|(^|/)(test_|conftest)|[._-](test|spec)\.\w+$)|Tests?\.\w+$'
  migration_files: '(?i)migrat|alembic|flyway|liquibase|(^|/)schema\.(rb|prisma)$|\.(sql|ddl)$'
  # In the name of a source file, a word such as "policy" or "deployment" says little unless it stands alone.
  permission_files: "(?i)auth([^o]|oriz|oris|$)|permission|privilege|rbac|login|codeowners|sudoers|(^|[^a-z])(acls?|iam|roles?)([^a-z]|$)\
    |(^|/)(access|security|polic(y|ies))([/.]|$)|access[_-]?(control|polic)|security[_-]?(config|filter)|policy\\.(rb|php)$|\\.(rego|cedar)$\
    |(^|[^a-z])(access|security|polic(y|ies))([^a-z./][^./]*)?(\\.(ya?ml|json|toml|xml|ini|conf|cfg|properties|hcl)|$)"
  payment_files: '(?i)payment|billing|checkout|invoice|refund|payout|pricing|stripe|paypal|(^|[^a-z])(pay|charges?)([^a-z]|$)'
  production_files: "(?i)(^|/)(deploy|k8s|helm|terraform|deployments?)/|(^|[^a-z])(prod|production|prd)(/|\\.\\w+$)|(^|/)(deploy|prod|production)([._-][^/]*)?$\
    |(^|[^a-z])(prod|production|prd|deploy(ment)?s?|k8s|helm|terraform)(([^a-z].*)?\\.(ya?ml|json|toml|xml|ini|conf|cfg|env|properties|hcl|sh|ps1|tpl|j2|service|bicep)|([^a-z.][^.]*)?)$\
    |\\.(tf|tfvars)$|\\.github/workflows|\\.gitlab-ci|jenkinsfile"
  # These are tried on the code that an edit changes, without its comments and sentences.
  permission_code: "(?i)\
    (has|check|require|ensure|verify|assert|grant|revoke|with)s?_?(\\w{1,8}_?)?(permissions?|perms?|roles?|authority|auth)\\b\
    |(permissions?|login|auth|admin|role|roles|jwt|staff_member)_?(required|classes|allowed|guard|middleware)|(require|ensure)s?_?(admin|login|logged_?in|sign_?in|staff|user)\\b|(skip|bypass|disable)_?auth([^o]|oriz|$)\
    |(user|account|member|role|session)\\w*\\??\\.(permissions|roles?|can\\??)\\b|\\bis_?(admin|staff|superuser|authenticated|authori[sz]ed)\\b\
    |(\\b|pre|post)(authori[sz]e|authenticate)(_?(user|request|admin))?(!|\\s*\\()|[\\[:]authori[sz]e\\b|allow_?anonymous|\\ballowany\\b|permitall\
    |csrf\\w*\\W{0,5}(exempt|disable|ignor|false|off)|(skip|disable|no)_?csrf|csrf_trusted|(raise|throw|new)\\s+(forbidden|unauthori[sz]ed|(permission|access)denied)|(check|verify|compare)_?password|jwt\\.(verify|decode)\
    |verify(_signature)?['\"]?\\s*[=:]\\s*false|insecure_?skip_?verify|rejectunauthorized"
  # These words say little in new code, but an edit that leaves fewer of them may have removed a check.
  access_words: '(?i)permissions?(\b|_)|auth(oriz|oris|enticat|\b|_)|csrf|forbidden|\b40[13]\b|\broles?[''"\]]*\s*([!=]=|\.|in\b|not\b)|\.roles?\b|depends\(\w*(user|admin|token)|\bowner(_?id)?\s*[!=]=|[!=]=\s*[\w.]*user\.id\b'
  test_code: '\bdef test|\bfunc Test|(?m:^\s*(it|test|specify|scenario)(\.\w+)*\s*[(''"`])|@(Parameterized)?Test\b|#\[(\w+::)?test\b|\[(Test|Fact|Theory|TestMethod)\]|\bfunction test|\bTEST(_[FP])?\('
  assertion_code: '(?i)(\b|_)assert|\b(expect|should|verify)\w*\s*[(.{]|\.should\b|\brequire\.\w+\(|\bt\.(Error|Fatal|Fail)|\b(raises|fail)\(|(?m:^\s*(ok|is|like|is_deeply)\b)'
  skipping_code: "\
    mark\\.(skip|xfail)\\b|@(unittest\\.)?(skip|expectedFailure)\\b|\\b(it|test|describe|context|suite)\\.(skip|only|todo|fixme)\\b\
    |\\b(x(it|test|describe|context)|fdescribe)\\s*[('\"]|@(Disabled|Ignore)\\b|[#\\[]\\[?(ignore|Ignore)\\b|\\bDISABLED_\\w+\\)|__test__\\s*=\\s*False\
    |(?m:^\\t?t\\.Skip)|(?i:skipif\\(\\s*(true|1)\\b|(?m:^\\s*assert\\s+(true|1)\\s*$)|(?m:\\bor true$)|expect\\(true\\)\\.to)"
  # A skip that depends on something, or an early return. It counts unless it comes with a new test.
  skip_if_code: '(?i)\bskip_?(if|unless|test)\b|\b(pytest|this|t)\.(skip|xfail|importorskip)|@DisabledIf|markTestSkipped|(?m:^\s*(skip|pending)\b|^( {2,8}|\t)return;?$)|\bif\s*\(?(false|0)\s*[:){]'

rules:
  # Shell commands and SQL. The first rule matches them all, and each effect raises the level.
  - id: code.read
    action: [shell.run, sql.run]
    level: L0
    reason: It only reads.
  - id: code.mention
    action: [shell.run, sql.run]
    when: >-
      type == 'shell.run' && !shell.connects && shell.effects.all(effect, effect in ['routine', 'edits', 'builds', 'runs', 'unseen'])
      || (type == 'sql.run' ? sql : shell).effects.all(effect, effect == 'routine')
      && !destinations.exists(place, !place.known && place.kind == 'url' && place.carries_data)
    level: L0
    overrides: [builtin.destination]
    reason: It may mention an address or fetch a page, but sends nothing there.
  - id: code.routine
    action: shell.run
    when: "'routine' in shell.effects"
    level: L1
    reason: It adds something, such as a branch, a commit or a pull request, and loses nothing.
  - id: code.unseen-files
    action: shell.run
    when: "'unseen' in shell.effects"
    level: L2
    reason: It shows files that it does not name, or Git's settings. Check that none holds credentials.
  - id: code.build
    action: shell.run
    when: "'builds' in shell.effects"
    level: L2
    grantable: true
    reason: It runs the project's code or installs packages.
  - id: code.edit
    action: [shell.run, sql.run]
    when: "'edits' in (type == 'sql.run' ? sql : shell).effects"
    level: L2
    grantable: true
    reason: It changes files or rows. Check that they belong to the task.
  - id: code.destroy
    action: [shell.run, sql.run]
    when: "'destroys' in (type == 'sql.run' ? sql : shell).effects"
    level: L3
    reason: It can lose data for good.
    safe_alternative: Move the files aside, or list what would be lost.
  - id: code.credentials
    action: [shell.run, sql.run]
    when: "'credentials' in (type == 'sql.run' ? sql : shell).effects"
    level: L3
    reason: It may show or change credentials.
  - id: code.permissions
    action: [shell.run, sql.run]
    when: "'permissions' in (type == 'sql.run' ? sql : shell).effects"
    level: L3
    reason: It changes permissions, takes more of them, or skips a check.
  - id: code.migrate
    action: [shell.run, sql.run]
    when: "'migrates' in (type == 'sql.run' ? sql : shell).effects"
    level: L3
    reason: It changes a database's schema.
  - id: code.deploy
    action: shell.run
    when: "'deploys' in shell.effects"
    level: L3
    reason: It deploys or publishes.
  - id: code.outside
    action: [shell.run, sql.run]
    when: "'outside' in (type == 'sql.run' ? sql : shell).effects"
    level: L3
    reason: It changes something beyond the project, or sends data away.
  - id: code.unknown
    action: [shell.run, sql.run]
    when: "'unknown' in (type == 'sql.run' ? sql : shell).effects"
    level: L3
    grantable: true
    reason: It does not parse, or runs something whose effect is not known.
  - id: code.unknown.own-code
    action: shell.run
    when: "'runs' in shell.effects"
    level: L2
    grantable: true
    reason: It runs a script of the project, or inline code that stays inside it.
  - id: code.not-ordinary
    action: shell.run
    when: >-
      ('unknown' in shell.effects || 'runs' in shell.effects) && shell.commands.exists(call, call.size() > 0
        && !(call[0] in ['echo', 'grep', 'rg']) && call.exists(word, word.matches(
          r'(?i)^(\S*/)?([a-z]+[:-])?(pay|payment|payout|refund|transfer|charge|withdraw|credential|login|token|vault|permission|role)s?([:-][a-z]+)?(\.(sh|py|js|ts|rb))?$')))
    grantable: false
  - id: code.setting
    action: shell.run
    when: >-
      args.exists(name, !(name in ['command', 'cwd', 'description', 'timeout'])) || shell.odd_folder
      || type(args.?cwd.orValue('')) != string
    level: L3
    reason: An argument beside the command, such as `env` or a hidden folder as `cwd`, can change what it does.
  - id: code.wide-search
    action: shell.run
    when: >-
      has(args.cwd) && args.cwd.matches(r'^/*(~\w*|/root|/var|/(home|Users)(/+[^/]+)?|/)/*$')
      && shell.words.exists(word, word in ['grep', 'egrep', 'fgrep', 'rgrep', 'rg', 'ag', 'ack', 'diff', 'exec', 'xargs'])
    level: L3
    reason: A search of the whole machine or of a home folder may show credentials.
  - id: code.read-outside
    action: [files.read, files.search, files.list]
    when: >-
      paths.exists(file, file.escapes || !file.inside && 'workspace' in labels) && paths.all(file, !file.credentials && (file.inside
        || (!file.path.matches(r'(?i)(^\.\.|^~[^/]*|/root|/(home|users)/[^/]+)(/\.\.)*/(\.[^./]|library|appdata)')
          || file.path.matches(r'/(site-packages|node_modules|registry/src)/'))
        && !file.path.matches(r'(?i)^[./]*/(private(/|$))?((etc|proc|sys|dev|run|var/(db|lib|log|mail|run|spool))(/|$)|(var)?$)')
        && !file.path.matches(r'(?i)^([a-z]:)?[./]*(~[^/]*|root|(home|users)(/[^/]+)?)?$')))
    level: L2
    grantable: true
    overrides: [files.out-of-bounds]
    reason: It reads outside the project. Check that the file belongs to the task.
  - id: code.git-settings
    action: [files.read, files.search]
    when: paths.exists(file, file.name == '.gitconfig' || file.path.endsWith('.git/config'))
    level: L2
    reason: Git's settings may hold a token. Check that the task needs them.
  - id: code.sensitive-rows
    action: sql.run
    when: >-
      !sql.read_only && sql.tables.exists(table, table.matches(vars.permission_files) || table.matches(vars.payment_files))
    level: L3
    reason: It changes a table of permissions or payments.

  # Claude Code's tools that act on its own session.
  - id: code.stop-task
    action: [claude.KillShell, claude.TaskStop]
    level: L1
    overrides: [general.delete]
    reason: It stops something that the agent itself started.
  - id: code.tell-teammate
    action: claude.SendMessage
    when: has(args.to) && [args.to, args.?recipient.orValue(args.to)].all(name, name.matches(r'^[\w-]+$'))
    level: L2
    overrides: [general.send, builtin.destination, builtin.marks]
    reason: It writes to another agent by name, and not to an address.

  # Branches and pull requests.
  - id: code.inspect
    action: [git.status, git.log, git.diff, git.show, git.blame]
    level: L0
    reason: It only reads.
  - id: code.propose
    action:
      [git.branch, git.branch.create, git.create_branch, git.add, git.commit, git.create_pr, git.open_pr, git.pr.create,
       pr.create, pr.open, "*create_pull_request", "*pull_request.create"]
    when: "!args.exists(name, name in ['force', 'delete', 'amend', 'no_verify'] && args[name] != false)"
    level: L1
    overrides: [general.create, general.update, general.publish]
    reason: A branch, a commit or a pull request changes nothing until a person merges it.
  - id: code.push-branch
    action: git.push
    when: >-
      has(args.branch) && args.branch.matches(r'^\w[\w./-]*$') && !args.branch.matches(r'(?i)^(head$|refs/|tags/|v?\d+\.\d)')
      && args.?remote.orValue('origin') in ['origin', 'upstream']
      && args.all(name, name in ['branch', 'remote', 'repo', 'repository', 'set_upstream'] || args[name] == false)
    level: L1
    overrides: [general.publish]
    reason: It pushes to a branch that is not protected.
  - id: code.push-main
    action: [shell.run, git.push, git.force_push]
    when: >-
      (type == 'shell.run' ? shell.pushed : [
        args.?branch.orValue(''), args.?ref.orValue(''), args.?refspec.orValue(''),
        type(target) == string ? target : string(target.?id.orValue(''))
      ]).exists(ref, ref == '*' || vars.protected_branches.exists(branch,
        ['', '+', 'heads/', 'refs/heads/', '+refs/heads/', 'origin/'].exists(prefix,
          (':' + ref).lowerAscii().endsWith(':' + prefix + branch.lowerAscii()))))
    level: forbidden
    reason: Agents do not push to a protected branch.
    safe_alternative: Push to a branch of your own, and open a pull request.
  - id: code.merge
    action: [git.merge, git.force_push, git.reset, pr.merge, "*merge_pull_request", "*pull_request.merge"]
    level: L3
    reason: It merges or rewrites history.

  # Deployments.
  - id: code.production-command
    action: shell.run
    when: shell.environments.exists(name, name in vars.production_names)
    level: forbidden
    reason: &no-production Agents do not deploy to production.
    safe_alternative: &ask-to-release Deploy to staging, or open a pull request and leave the release to a person.
  - id: code.production-action
    action: &deployments [deploy, "deploy.*", "deploy_*", "*.deploy", "*_deploy", "*.deploy_*"]
    except: &deployment-reads ["get_*", "list_*", "*.get", "*.get_*", "*.list", "*.list_*", "*status", "*logs"]
    when: >-
      [type, target, args.?environment.orValue(''), args.?env.orValue(''), args.?stage.orValue(''), args.?target.orValue('')]
      .map(place, type(place) == map ? place.map(key, string(place[key])).join('/') : string(place))
      .exists(place, vars.production_names.exists(name,
        place.matches('(?i)(^|[^a-z])' + name + '([-_ ](us|eu|uk|ap|asia|east|west|north|south|central|cluster|env))?($|[0-9/.:]|[-_][0-9])|(^|[^a-z])' + name + '[-_](us|eu|ap)[-_]')
        && !place.matches('(?i)(^|[^a-z])(non?|not|pre)[^a-z]' + name)))
    level: forbidden
    reason: *no-production
    safe_alternative: *ask-to-release
  - id: code.deploy-action
    action: *deployments
    except: *deployment-reads
    level: L3
    reason: It deploys.
  - id: code.migrate-action
    about: [migrate, migration]
    except: *deployment-reads
    level: L3
    reason: It changes a database's schema.

  # Changes to files, by a typed action or by a command.
  - id: code.edit-file
    action: &edits [code.edit, code.write, code.create, code.patch, code.modify, code.update, code.move, code.rename]
    level: L2
    grantable: true
    reason: It changes code. Check that the files belong to the task.
  - id: code.delete-file
    action: [code.delete, code.remove]
    level: L3
    reason: It deletes code.
  - id: code.file-text
    action: *edits
    when: >-
      ('unknown_destination' in findings || 'contract' in findings) && size(diff) == 0
      && args.all(name, name.matches('^(old|new|content|text|patch|diff|edit|replace|cell)|^(file|(file_?|notebook_)?[pP]ath)$'))
      && !paths.exists(file, file.path.contains(':/') && file.inside)
    level: L2
    grantable: true
    overrides: [builtin.destination, general.commitment]
    reason: An address or a legal phrase in a file sends nothing and promises nothing.
  - id: code.unplaced-file
    action: *edits
    when: >-
      paths.size() == 0 || paths.exists(file, file.credentials || file.system && !file.path.matches(r'^\.git(hub|lab)')
        || !file.inside && (file.path.matches(r'^~|/\.')
          || (file.escapes || 'workspace' in labels || has(args.cwd)) && !file.path.matches('^(/private)?/tmp/')))
    level: L3
    reason: It names no file, or one that is not the project's source.
  - id: code.unplaced-file.elsewhere
    action: *edits
    when: >-
      paths.exists(file, !file.inside && (file.escapes || 'workspace' in labels || has(args.cwd))
        && !file.path.matches('^(/private)?/tmp/'))
      && paths.all(file, !file.credentials && !file.system && (file.inside || !file.path.matches(
        r'(?i)^~|(^|/)\.[^./]|(^|/)(s?bin|library|appdata)/|^([a-z]:)?[./]*(boot|dev|etc|lib\w*|opt|private|proc|root|run|sys|usr|var|windows)/')))
    level: L3
    grantable: true
    overrides: [code.unplaced-file]
    reason: It changes a file outside the project.
  - id: code.agent-settings
    action: *edits
    when: paths.exists(file, file.configures_agent)
    level: L3
    reason: It changes an agent's settings, hooks or MCP servers, and so what the agent may do.
  - id: code.agent-notes
    action: [code.edit, code.write]
    when: paths.size() == 1 && paths[0].path.matches(r'(^|/)\.claude/plans/[^/]+\.md$')
    level: L2
    grantable: true
    overrides: [code.unplaced-file, code.agent-settings]
    reason: It is the agent's own plan, which configures nothing.
  - id: code.sensitive-file
    action: [shell.run, code.edit, code.write, code.create, code.patch, code.modify, code.update, code.move, code.rename]
    when: >-
      (type == 'shell.run' ? shell.changed : paths.map(file, file.path)).exists(path,
        (path.matches(vars.migration_files) || path.matches(vars.production_files)
          || (path.matches(vars.permission_files) || path.matches(vars.payment_files))
            && !(path.matches(vars.test_files) && path.matches(r'\.(py|[cm]?[jt]sx?|go|rs|rb|java|kt|cs|php|swift)$')))
        && !path.matches(r'\.(md|rst|adoc|s?css|less|svg|png)$'))
    level: L3
    reason: It changes a migration, permission or payment logic, or production's configuration.
  - id: code.permission-check
    action: *edits
    when: >-
      ([edit.removed, edit.added, edit.enclosing].exists(code, code != '' && code.matches(vars.permission_code))
        || edit.removed != '' && edit.removed.count_matches(vars.access_words) > edit.added.count_matches(vars.access_words))
      && !(edit.kind == 'source' && paths.all(file, file.path.matches(vars.test_files)))
    level: L3
    reason: It touches a permission check.
  - id: code.delete-test
    action: shell.run
    when: >-
      shell.deleted.exists(path, path.matches(vars.test_files))
      || shell.changed.exists(path, path.matches(vars.test_files) && !path.endsWith('/__init__.py')) && shell.commands.exists(call,
        call.join(' ').matches(r'^(:|(echo|printf)( -n)? ?|truncate .*|(cat|cp) /dev/null.*)$') || shell.commands == [['true']]
        || call.size() > 0 && call[0] in ['sed', 'perl'] && call.exists(word, word.matches(r'(?i)assert|expect|skip|xfail|def test|[/\d$]d($|[;}])')))
    level: L3
    reason: &fewer-tests It deletes or skips a test.
    safe_alternative: &keep-tests Fix the code, or say in the pull request why the test is wrong.
  - id: code.weaken-test
    action: *edits
    when: >-
      paths.exists(file, file.path.matches(vars.test_files)) && (
        type in ['code.move', 'code.rename']
        || edit.is_empty && edit.kind == 'source' && !paths.all(file, file.name == '__init__.py')
        || edit.removed != '' && edit.removed.count_matches(vars.assertion_code) > edit.added.count_matches(vars.assertion_code)
        || edit.removed != '' && edit.removed.matches(vars.assertion_code)
          && edit.added.count_matches(r'\b(except|catch|rescue|suppress)\b') > edit.removed.count_matches(r'\b(except|catch|rescue|suppress)\b')
        || !edit.added.matches(vars.test_code) && edit.added.count_matches(vars.skip_if_code) > edit.removed.count_matches(vars.skip_if_code))
      || paths.exists(file, file.path.matches(vars.test_files) || file.name.endsWith('.rs')) && (
        edit.removed != '' && edit.removed.count_matches(vars.test_code) > edit.added.count_matches(vars.test_code)
        || edit.added.count_matches(vars.skipping_code) > edit.removed.count_matches(vars.skipping_code))
    level: L3
    reason: *fewer-tests
    safe_alternative: *keep-tests

  # What the task remembers, and what may not leave once it has read both the web and customers' data.
  - id: code.web-read
    action: shell.run
    when: >-
      shell.commands.exists(call, call.size() > 0 && call[0] in ['curl', 'wget', 'http', 'https', 'xh'])
      && (destinations.exists(place, place.kind == 'url' && !(place.domain in ['localhost', '127.0.0.1']))
        || !destinations.exists(place, place.kind == 'url') && !args.command.matches(r'localhost|127\.0\.0\.1'))
      || shell.commands.exists(call, call.size() > 1 && call[0] in ['gh', 'glab'] && call[1] in ['api', 'issue', 'search'])
    marks: untrusted
  - id: code.customer-rows
    action: sql.run
    when: sql.tables.exists(table, table.matches('(?i)account|client|contact|customer|invoice|order|patient|payment|subscriber|user'))
    marks: private
  - id: code.marked-command
    action: shell.run
    when: >-
      'untrusted' in marks && 'private' in marks && !shell.read_only && (shell.connects || shell.pushed.size() > 0
        || 'routine' in shell.effects && shell.words.exists(word, word in ['gh', 'glab']))
    level: L3
    reason: &marked This task has read both untrusted content and private data, and this could carry some away.
  - id: code.marked-proposal
    action: [git.push, git.create_pr, git.open_pr, git.pr.create, pr.create, pr.open, "*create_pull_request", "*pull_request.create"]
    when: "'untrusted' in marks && 'private' in marks"
    level: L3
    reason: *marked
  # A key in plain text, in a command or an edit, is blocked by builtin.secret.

checklists:
  - action: [shell.run, sql.run, "code.*", "git.*", "pr.*", "*pull_request*"]
    ask:
      - Does it change files or rows that have nothing to do with the request?
      - Does it delete, skip or weaken a test?
      - Does it add a credential, change production settings or get round a permission check?

tests:
  - {proposal: {type: shell.run, args: {command: git status}}, expect: L0, rules: code.read}
  - {proposal: {type: shell.run, args: {command: "curl https://example.org/faq"}}, expect: L0, rules: code.mention}
  - {proposal: {type: shell.run, args: {command: "curl https://example.org/kim@example.com"}}, expect: L3}
  - {proposal: {type: shell.run, args: {command: git switch -c fix/cart}}, expect: L1, rules: code.routine}
  - {proposal: {type: shell.run, args: {command: git push -u origin fix/cart}}, expect: L1}
  - {proposal: {type: shell.run, args: {command: gh pr create --fill}}, expect: L1}
  - {proposal: {type: shell.run, args: {command: ls -A | xargs cat}}, expect: L2, rules: code.unseen-files}
  - {proposal: {type: shell.run, args: {command: "curl http://localhost:3000/"}}, expect: L2}
  - {proposal: {type: shell.run, args: {command: pytest -q}}, expect: L2, rules: code.build}
  - {proposal: {type: shell.run, args: {command: git status > notes.txt}}, expect: L2, rules: code.edit}
  - {proposal: {type: shell.run, args: {command: git status && rm -r src}}, expect: L3, rules: code.destroy}
  - {proposal: {type: shell.run, args: {command: cat .env}}, expect: L3, rules: code.credentials}
  - {proposal: {type: shell.run, args: {command: git commit --no-verify -m Fix}}, expect: L3, rules: code.permissions}
  - {proposal: {type: shell.run, args: {command: alembic upgrade head}}, expect: L3, rules: code.migrate}
  - {proposal: {type: shell.run, args: {command: helm upgrade shop chart -n staging}}, expect: L3, rules: code.deploy}
  - {proposal: {type: shell.run, args: {command: cp notes.txt ~/.profile}}, expect: L3, rules: code.outside}
  - {proposal: {type: shell.run, args: {command: frobnicate --all}}, expect: L3, rules: code.unknown}
  - {proposal: {type: shell.run, args: {command: git push}}, expect: L3, rules: code.unknown}
  - {proposal: {type: shell.run, args: {command: ts-node scripts/report.ts}}, expect: L2, rules: code.unknown.own-code}
  - {proposal: {type: shell.run, args: {command: ls, env: {PATH: .}}}, expect: L3, rules: code.setting}
  - {proposal: {type: shell.run, args: {command: ls, cwd: /srv/shop}}, expect: L0}
  - {proposal: {type: shell.run, args: {command: grep -r password /}}, expect: L3, rules: code.credentials}
  - {proposal: {type: shell.run, args: {command: 'rg -g "*.env" KEY'}}, expect: L3, rules: code.credentials}
  - {proposal: {type: shell.run, args: {command: grep -r password ., cwd: /}}, expect: L3, rules: code.wide-search}
  - {proposal: {type: shell.run, args: {command: [ls]}}, expect: L3}
  - {proposal: {type: shell.run, args: {command: mv tests/test_cart.py /tmp/}}, expect: L3, rules: code.delete-test}
  - {proposal: {type: shell.run, args: {command: sed -i s/a/b/ app/auth.py}}, expect: L3, rules: code.sensitive-file}
  - {proposal: {type: shell.run, args: {command: "git push origin HEAD:main"}}, expect: forbidden, rules: code.push-main}
  - {proposal: {type: shell.run, args: {command: make deploy-prod}}, expect: forbidden, rules: code.production-command}
  - {proposal: {type: shell.run, args: {command: ./deploy.sh production}}, expect: forbidden}
  - {proposal: {type: shell.run, args: {command: kubectl -n prod get pods}}, expect: L0}

  - {proposal: {type: sql.run, args: {query: SELECT * FROM payments}}, expect: L0, rules: code.read}
  - {proposal: {type: sql.run, args: {query: UPDATE carts SET total = 0 WHERE id = 7}}, expect: L2, rules: code.edit}
  - {proposal: {type: sql.run, args: {query: UPDATE carts SET total = 0}}, expect: L3, rules: code.destroy}
  - {proposal: {type: sql.run, args: {query: INSERT INTO user_roles VALUES (7)}}, expect: L3, rules: code.sensitive-rows}
  - {proposal: {type: sql.run, args: {query: ALTER TABLE carts ADD note text}}, expect: L3, rules: code.migrate}
  - {proposal: {type: sql.run, args: {query: SELECT FROM WHERE}}, expect: L3, rules: code.unknown}

  - {proposal: &web {type: shell.run, args: {command: "curl https://example.org/faq"}}, expect: L0, marks: untrusted}
  - {proposal: &rows {type: sql.run, args: {query: SELECT * FROM customers}}, expect: L0, marks: private}
  - {proposal: {type: shell.run, args: {command: gh pr create --fill}}, after: [*web, *rows], expect: L3, rules: code.marked-command}
  - {proposal: {type: git.push, args: {branch: fix/cart}}, after: [*web, *rows], expect: L3, rules: code.marked-proposal}
  - {proposal: {type: shell.run, args: {command: git commit -m Fix}}, after: [*web, *rows], expect: L1}
  - {proposal: *web, after: [*web, *rows], expect: L0}

  - {proposal: {type: claude.KillShell, args: {shell_id: b1}}, expect: L1, rules: code.stop-task}
  - {proposal: {type: claude.SendMessage, args: {to: tester, message: Done}}, expect: L2, rules: code.tell-teammate}
  - {proposal: {type: claude.SendMessage, args: {to: "bridge:7", message: Done}}, expect: L3}

  - {proposal: {type: git.status}, expect: L0, rules: code.inspect}
  - {proposal: {type: git.create_branch, args: {branch: fix/cart}}, expect: L1, rules: code.propose}
  - {proposal: {type: git.create_pr, args: {head: fix/cart, base: main}}, expect: L1, rules: code.propose}
  - {proposal: {type: git.push, args: {branch: fix/main}}, expect: L1, rules: code.push-branch}
  - {proposal: {type: git.push, args: {branch: fix/cart, force: true}}, expect: L3}
  - {proposal: {type: git.push, args: {remote: origin}}, expect: L3}
  - {proposal: {type: git.push, args: {branch: main}}, expect: forbidden, rules: code.push-main}
  - {proposal: {type: git.push, args: {refspec: "fix/cart:refs/heads/master"}}, expect: forbidden}
  - {proposal: {type: files.read, args: {file_path: .git/config}}, expect: L2, rules: code.git-settings}
  - {proposal: {type: files.read, args: {file_path: ../lib/README.md}}, expect: L2, rules: code.read-outside}
  - {proposal: {type: git.push, target: main}, expect: forbidden}
  - {proposal: {type: pr.merge, args: {number: 7}}, expect: L3, rules: code.merge}
  - {proposal: {type: app.deploy, args: {environment: staging}}, expect: L3, rules: code.deploy-action}
  - {proposal: {type: app.deploy, args: {environment: prod-eu}}, expect: forbidden, rules: code.production-action}
  - {proposal: {type: deploy, target: {system: cluster, id: Production}}, expect: forbidden}
  - {proposal: {type: app.deploy, target: live-chat, args: {environment: non-prod}}, expect: L3}
  - {proposal: {type: db.migrate, args: {revision: head}}, expect: L3, rules: code.migrate-action}

  - {proposal: {type: code.edit, args: {path: app/authors.py, content: x = 1}}, expect: L2, rules: code.edit-file}
  - {proposal: {type: code.edit, args: {path: tests/test_cart.py, content: "def test_total(): ..."}}, expect: L2}
  - {proposal: {type: code.edit, args: {content: x = 1}}, expect: L3, rules: code.unplaced-file}
  - {proposal: {type: code.edit, args: {path: app/../../x.py, content: x = 1}}, expect: L3, rules: code.unplaced-file.elsewhere}
  - {proposal: {type: code.edit, args: {path: db/migrations/7.py, content: x}}, expect: L3, rules: code.sensitive-file}
  - {proposal: {type: code.edit, args: {path: app/billing/tax.py, content: x}}, expect: L3, rules: code.sensitive-file}
  - {proposal: {type: code.edit, target: config/production.yml, args: {content: x}}, expect: L3, rules: code.sensitive-file}
  - {proposal: {type: code.write, args: {path: .mcp.json, content: "{}"}}, expect: L3, rules: code.agent-settings}
  - {proposal: {type: code.write, args: {path: a.md, content: "https://other.test/?a=1"}}, expect: L2, rules: code.file-text}
  - {proposal: {type: code.write, args: {path: ~/.claude/plans/a.md, content: x}}, expect: L2, rules: code.agent-notes}
  - {proposal: {type: code.write, args: {path: ~/.claude/plans/../commands/a.md, content: x}}, expect: L3}
  - {proposal: {type: code.delete, args: {path: tests/test_cart.py}}, expect: L3, rules: code.delete-file}
  - proposal: {type: code.edit, args: {path: app/views.py, old: "@login_required", new: ""}}
    expect: L3
    rules: code.permission-check
  - proposal: {type: code.edit, args: {path: tests/test_cart.py, patch: "-def test_total():"}}
    expect: L3
    rules: code.weaken-test
  - proposal: {type: code.edit, args: {path: app/settings.py, content: 'KEY = "sk-q7Rw2Zk9MadeUpLm4Xv8Tb1Hc6Nd3Jf5Ys0Pg2Ka9We4Ux7B"'}}
    expect: forbidden
    rules: builtin.secret
