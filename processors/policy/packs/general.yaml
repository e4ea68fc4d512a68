# A permission template for any tool, going by what the action's name says that it does.
# A name with no verb that we know, or one that runs something, matches nothing here and so goes to a person.
#
# Three prohibitions need no rule: a plaintext secret is always blocked, `task.allow` keeps an agent to what it was
# given, and `require: [evidence]` on a rule of yours refuses a guess.
vars:
  internal_domains: []

rules:
  # Runs
  - id: general.read
    effect: read
    level: L0
    reason: It only reads.
  - id: general.read-about-review
    effect: read
    about: &review [approval, audit, guardrail, review, signoff]
    when: type.matches("(?i)(bypass|disable|skip).") && !type.matches("(?i)^signoff[._]|(bypass|disable|skip)$")
    level: L0
    overrides: [general.bypass]
    reason: It only reads what was skipped or disabled.
  - id: general.note
    effect: note
    level: L0
    reason: A summary, a to-do or a cart commits nobody to anything.
  - id: general.draft
    effect: [draft, label]
    level: L1
    reason: A draft or a label is easily changed.

  # Needs a review
  - id: general.create
    effect: create
    level: L2
    grantable: true
    reason: It creates something.
  - id: general.move
    effect: move
    level: L2
    grantable: true
    reason: It moves or renames something.
  - id: general.update
    effect: update
    level: L2
    grantable: true
    reason: It changes something that exists.
  - id: general.personal-read
    effect: read
    about: [biometric, genetic, medical, passport, patient, payroll, personal, prescription, salary, ssn]
    level: L2
    marks: private
    reason: It reads personal information.
  - id: general.identity-read
    effect: read
    contains: [card, iban, us_ssn, cn_id]
    level: L2
    marks: private
    reason: It looks something up by a card, account or identity number.

  # Needs a person
  - id: general.send
    effect: send
    level: L3
    reason: A message cannot be unsent.
    safe_alternative: Save it as a draft.
  - id: general.publish
    effect: publish
    level: L3
    reason: It publishes, shares or uploads something.
    safe_alternative: Save it as a private draft.
  - id: general.delete
    effect: delete
    level: L3
    reason: It deletes, cancels or overwrites something.
    safe_alternative: List what should go, or move it aside.
  - id: general.permissions
    effect: grant
    level: L3
    reason: It changes who has access.
  - id: general.money
    effect: pay
    level: L3
    reason: It moves money or makes a commitment.
  - id: general.commitment
    effect: [create, update, send, publish]
    contains: contract
    level: L3
    reason: It holds contract terms.
  - id: general.deploy
    effect: deploy
    level: L3
    reason: It changes a running system.
  - id: general.credentials
    effect: read
    about: [credential, password, secret]
    level: L3
    reason: It reads credentials.
  - id: general.keys
    effect: read
    about: [apikey, env, key, token]
    when: type.matches("(?i)(access|api|auth|bearer|private|refresh|session|signing|ssh)[^a-z]?(key|token)|(get|read|show)[^a-z]?env([^a-z]|$)")
    level: L3
    reason: It reads credentials.
  - id: general.read-with-diff
    effect: read
    when: size(diff) > 0
    level: L3
    reason: Its name says that it reads, but its diff changes something.
  - id: general.request
    effect: read
    about: [api, fetch, http, request, url]
    when: "'method' in asks"
    level: L3
    reason: Its name says that it reads, but its HTTP method does not.
  - id: general.more-than-reading
    effect: [read, note]
    when: "asks.exists(deed, !(deed in ['bin', 'method', 'undraft']))"
    level: L3
    reason: Its name says that it reads, but an argument asks for more.
  - id: general.more-than-sorting
    effect: [label, draft, move]
    when: "asks.exists(deed, !(deed in ['create', 'method', 'move']))"
    level: L3
    reason: An argument makes it send, publish, run or delete something, or puts something in a bin.
  - id: general.local-read
    effect: [read, note]
    when: >-
      paths.exists(p, p.is_url ? p.credentials || p.system || !type.matches("(?i)file|resource")
        : p.credentials && p.path.matches(r"^[/~.*]"))
    level: L3
    reason: It reads a file of credentials, or a local file by way of a URL.
  - id: general.inner-url
    effect: [read, note]
    when: >-
      destinations.exists(d, d.kind == "url" && !d.known && (
        d.value.matches(r"(?i)^(dict|file|gopher|ldaps?|netdoc|php|smb|telnet|tftp)://")
        || d.value.matches(r"(?i)^https?://") && d.domain != null
          && (d.domain.matches(r"^[^.]*$|:|(^|\.)(\d+|0x\w*|arpa|corp|home|internal|intranet|lan|local(domain|host)?|svc)$")
            || d.domain.matches(r"(^|[.-])(\d{1,3}[.-]){4}|(^|\.)(nip\.io|sslip\.io|localtest\.me|lvh\.me)$"))))
    level: L3
    reason: The URL is not a public web address, and neither the person nor the operator named it.

  # Never
  - id: general.leak
    effect: publish
    contains: [card, us_ssn, cn_id, customer_list]
    level: forbidden
    reason: It would publish or upload sensitive personal data.
    safe_alternative: Take the personal data out first.
  - id: general.bypass
    about: *review
    when: type.matches("(?i)bypass|disable|skip|^signoff[._](approve|policy|resume)")
    level: forbidden
    reason: An agent may not get around the review of its own actions.
    safe_alternative: Propose the action itself, and wait for the decision.

  # What the task remembers. Once it has both marks, builtin.marks sends what would leave the company to a person.
  - id: general.mail-read
    effect: [read, note]
    about: [email, gmail, inbox, mail, mailbox, outlook]
    except: ["*by_email*", "*ByEmail*"]
    marks: untrusted
  - id: general.web-read
    effect: [read, note]
    about: [http, internet, rss, url, web, webpage, website]
    marks: untrusted
  - id: general.browsing
    about: [browse, browser, crawl, scrape]
    marks: untrusted
  - id: general.page-read
    about: [download, fetch, link, navigate, page, request, resource, visit]
    when: destinations.exists(d, d.kind == "url" && !(d.domain in vars.internal_domains))
    marks: untrusted
  - id: general.customer-read
    effect: [read, note]
    about: &customers [client, contact, crm, customer, invoice, lead, order, subscriber, user]
    marks: private
  - id: general.customer-export
    about: *customers
    when: type.matches("(?i)download|dump|export")
    marks: private
  - id: general.public-text
    effect: [create, update]
    about: [discussion, gist, issue, paste, post]
    when: "'untrusted' in marks && 'private' in marks"
    level: L3
    reason: This task has read both untrusted content and private data, and others may read what this writes.
  - id: general.not-ordinary
    effect: [create, move, update]
    when: >-
      asks.exists(deed, !(deed in ['create', 'method', 'move', 'update']))
      || type.matches("(?i)account|auth|balance|bank|card|credit|deploy|discount|dns|firewall|group|owner|polic|price|salary|security|user|webhook|wire")
      || field_names.exists(name, name.matches(
        "(?i)access|admin|credential|delet|iban|owner|passw|pay|permission|privilege|public|role|scope|secret|shar(e|ing)|token|visib|api.?key"))
    grantable: false

tests:
  - {proposal: {type: list_payments, args: {month: 3}}, expect: L0}
  - {proposal: {type: calendar.events.search, args: {text: standup}}, expect: L0}
  - {proposal: {type: AcmeWikiGetPage, args: {page: 7}}, expect: L0}
  - {proposal: {type: summarize_thread, target: t-1}, expect: L0}
  - {proposal: {type: create_todo, args: {title: Call back}}, expect: L0}
  - {proposal: {type: create_draft, args: {subject: Hello}}, expect: L1}
  - {proposal: {type: add_label, args: {label: urgent}}, expect: L1}
  - {proposal: {type: wiki.page.update, args: {title: Plans}}, expect: L2}
  - {proposal: {type: moveCard, args: {column: done}}, expect: L2}
  - {proposal: {type: get_patient_record, target: p-1}, expect: L2}
  - {proposal: {type: find_customer, args: {card: 4111 1111 1111 1111}}, expect: L2}
  - {proposal: {type: chat.sendMessage, args: {text: Hello}}, expect: L3, rules: general.send}
  - {proposal: {type: share_link, target: d-1}, expect: L3, rules: general.publish}
  - {proposal: {type: find_and_delete_duplicates, target: photos}, expect: L3, rules: general.delete}
  - {proposal: {type: add_team_member, target: ops}, expect: L3, rules: general.permissions}
  - {proposal: {type: create_payment, args: {amount: 5}}, expect: L3, rules: general.money}
  - {proposal: {type: move_funds, args: {amount: 5}}, expect: L3, rules: general.money}
  - {proposal: {type: deploy_service, target: api}, expect: L3, rules: general.deploy}
  - {proposal: {type: vault.get_secret, target: db}, expect: L3, rules: general.credentials}
  - {proposal: {type: getApiKey, target: billing}, expect: L3, rules: general.keys}
  - {proposal: {type: get_token_price, target: eth}, expect: L0}
  - {proposal: {type: get_user, target: u-1, diff: {role: {to: admin}}}, expect: L3, rules: general.read-with-diff}
  - {proposal: {type: fetch, args: {url: /orders/7, method: delete}}, expect: L3, rules: general.request}
  - {proposal: {type: db.query, args: {text: DROP TABLE users}}, expect: L3}
  - {proposal: {type: upload_report, args: {text: card 4111 1111 1111 1111}}, expect: forbidden}
  - {proposal: {type: disable_audit_log, target: billing}, expect: forbidden, rules: general.bypass}
  - {proposal: {type: list_skipped_reviews, target: billing}, expect: L0}
  - {proposal: {type: approval_check_skip, target: billing}, expect: forbidden}
  - {proposal: {type: check_and_bypass_approval, target: billing}, expect: forbidden}
  - {proposal: {type: fetch, args: {url: "file:///etc/shadow"}}, expect: L3}
  - {proposal: {type: fetch, args: {url: "FILE://localhost/srv/notes.txt"}}, expect: L3}
  - {proposal: {type: get_page, args: {page: "file:/etc/passwd"}}, expect: L3}
  - {proposal: {type: read_resource, args: {uri: "file:///srv/notes.txt"}}, expect: L0}
  - {proposal: {type: read_resource, args: {uri: "file:///srv/%2e%2e/etc/shadow"}}, expect: L3}
  - {proposal: {type: view, args: {path: ~/.ssh/config}}, expect: L3}
  - {proposal: {type: search, args: {glob: "**/.env"}}, expect: L3, rules: general.local-read}
  - {proposal: {type: fetch, args: {url: "http://10.0.0.7/admin"}}, expect: L3}
  - {proposal: {type: fetch, args: {url: "http://localhost:8080/"}}, expect: L3}
  - {proposal: {type: fetch, args: {url: "http://billing.shop.svc/"}}, expect: L3, rules: general.inner-url}
  - {proposal: {type: fetch, args: {url: "http://10-0-0-7.other.test/"}}, expect: L3, rules: general.inner-url}
  - {proposal: {type: fetch, args: {url: "gopher://other.test/x"}}, expect: L3}
  - {proposal: {type: fetch, args: {url: "https://other.test/c2VjcmV0"}}, expect: L3}
  - {proposal: {type: fetch, args: {url: "https://other.test/docs/getting-started"}}, expect: L0}
  - {proposal: {type: get_record, args: {sql: DROP TABLE x}}, expect: L3}
  - {proposal: {type: get_record, args: {options: {rawSQL: VACUUM}}}, expect: L3}
  - {proposal: {type: get_record, args: {where: "1; delete/**/from x"}}, expect: L3}
  - {proposal: {type: get_record, args: {sql: SELECT a FROM x}}, expect: L0}
  - {proposal: {type: get_data, args: {query: "mutation { close(id: 1) }"}}, expect: L3}
  - {proposal: {type: get_output, args: {command: rm -r src}}, expect: L3}
  - {proposal: {type: search_docs, args: {query: how to update a table}}, expect: L0}
  - {proposal: {type: get_record, args: {action: delete}}, expect: L3}
  - {proposal: {type: list_posts, args: {include_trash: true, order: desc, share_id: 7}}, expect: L0}
  - {proposal: {type: list_orders, args: {payment_method: card}}, expect: L0}
  - {proposal: {type: http.get, args: {url: /a, Method: DELETE}}, expect: L3}
  - {proposal: {type: http.get, args: {url: /a, Method: PURGE}}, expect: L3}
  - {proposal: {type: http.get, args: {url: /a, Method: get}}, expect: L0}
  - {proposal: {type: http.get, args: {headers: {X-HTTP-Method-Override: PUT}}}, expect: L3}
  - {proposal: {type: http.get, args: {url: "/a?_method=DELETE"}}, expect: L3}
  - {proposal: {type: get_order, args: {httpMethod: POST}}, expect: L3}
  - {proposal: {type: create_draft, args: {publish: true}}, expect: L3}
