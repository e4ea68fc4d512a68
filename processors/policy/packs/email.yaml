# Sorting and drafting run. Mail to colleagues needs a review; mail that leaves, or holds anything sensitive, a person.
vars:
  internal_domains: []    # exact domains; while this is empty, all mail is external

rules:
  - id: email.read
    about: &mail [email, gmail, inbox, mail, mailbox, outlook, smtp]
    effect: [read, note]
    level: L0
    reason: It only reads mail.
  - id: email.organize
    about: *mail
    effect: [label, draft, move]
    level: L1
    overrides: [general.move]
    reason: Sorting mail and drafting replies sends nothing.
  - id: email.send
    about: *mail
    effect: send
    level: L3
    overrides: [general.send]
    reason: The mail is not for internal addresses alone.
    safe_alternative: Save it as a draft.
  - id: email.internal
    about: *mail
    effect: send
    when: >-
      destinations.exists(d, d.kind == "recipient") &&
      destinations.all(d, d.kind != "recipient" || vars.internal_domains.exists(own, own.lowerAscii() == d.domain))
    level: L2
    overrides: [email.send, general.send]
    reason: Every recipient is internal.
  - id: email.unlisted
    about: *mail
    effect: send
    when: >-
      type.lowerAscii().contains("reply") && (type.matches(r"(?i)reply[^a-z]*(to[^a-z]*)?all")
        || !destinations.exists(d, d.kind == "recipient" && !d.path.matches("(?i)cc|reply")))
      || ([args] + args.map(key, type(args[key]) == map, args[key])).exists(part, part.exists(key,
        !(key in ["to", "cc", "bcc", "from", "subject", "body", "text", "html"])
        && !(part[key] in [false, null, 0, "", "false", "no", []]) && (
          key.matches(r"(?i)(reply|respond|send|cc|copy)[^a-z]*(to[^a-z]*)?(all|everyone)|^(to[^a-z]*)?(all|everyone)$")
          || key.matches(r"(?i)(all|existing|include|keep|original|thread)[^a-z]*(b?cc|participant|recipient|sender)")
          || key.matches(r"(?i)^((to|b?cc|contact|distribution|mailing)[^a-z]*)?(audience|group|segment)s?([^a-z]*(id|name)s?)?$")
          || key.matches(r"(?i)^(raw|mime)([^a-z]*message)?$|^(draft|list)[^a-z]*ids?$|(contact|distribution|mailing)[^a-z]*list")
          || type(part[key]) == string
            && part[key].matches(key.matches("(?i)reply") ? "(?i)all$|everyone" : "(?i)^reply[^a-z]*(to[^a-z]*)?all$"))))
    level: L3
    reason: It also goes to people whom it does not list, such as everyone in a thread or a group.
    safe_alternative: List each recipient, or save it as a draft.
  - id: email.sensitive
    about: *mail
    effect: send
    contains: [amount, address, phone, cn_id, us_ssn, card, iban, contract, customer_list]
    level: L3
    reason: The mail holds an amount, personal data, contract terms or a list of customers.
    safe_alternative: Save it as a draft, with a placeholder for what is sensitive.
  - id: email.delete
    about: *mail
    effect: delete
    level: L3
    overrides: [general.delete]
    reason: It deletes mail.
    safe_alternative: Archive it, or label it as low priority.
  - id: email.more-than-reading
    about: *mail
    effect: [read, note]
    when: "asks.exists(deed, !(deed in ['bin', 'method', 'undraft']))"
    level: L3
    overrides: [general.more-than-reading]
    reason: Its name says that it reads, but an argument asks for more.
  - id: email.more-than-sorting
    about: *mail
    effect: [label, draft, move]
    when: "asks.exists(deed, !(deed in ['create', 'method', 'move']))"
    level: L3
    overrides: [general.more-than-sorting]
    reason: An argument makes it send, publish, run or delete something, or puts something in a bin.
  - id: email.untrusted
    about: *mail
    effect: [read, note]
    except: ["*by_email*", "*ByEmail*"]
    marks: untrusted

checklists:
  - about: *mail
    ask:
      - Is the tone one that the person would put their name to?
      - Does it state a fact, price, date or promise that the request and the evidence do not contain?
      - Is every recipient meant to read all of it, quoted text and attachments included?

tests:
  - {proposal: {type: email.search, args: {text: is unread}}, expect: L0}
  - {proposal: {type: archive_email, target: m-1}, expect: L1}
  - {proposal: {type: mark_email_as_read, target: m-1}, expect: L1}
  - {proposal: {type: draft_email_reply, target: m-1}, expect: L1}
  - {proposal: {type: send_email, args: {to: ann@elsewhere.test, body: Hello}}, expect: L3, rules: email.send}
  - {proposal: {type: send_email, args: {body: To nobody that we can see}}, expect: L3, rules: email.send}
  - {proposal: {type: email.send, args: {body: "The price is $1,200."}}, expect: L3, rules: email.sensitive}
  - {proposal: {type: email.send, args: {body: 我的手机是13812345678}}, expect: L3, rules: email.sensitive}
  - {proposal: {type: email.send, args: {body: Hello, reply_all: true}}, expect: L3, rules: email.unlisted}
  - {proposal: {type: email.delete, target: m-1}, expect: L3, rules: email.delete}
  - {proposal: {type: email.move, args: {to: Trash}}, expect: L3}
  - {proposal: {type: email.move, args: {folder: "[Gmail]/Bin"}}, expect: L3}
  - {proposal: {type: email.move, args: {destination: {name: Deleted Items}}}, expect: L3}
  - {proposal: {type: email.move, args: {folder: 已删除}}, expect: L3}
  - {proposal: {type: email.label, args: {addLabelIds: [TRASH]}}, expect: L3}
  - {proposal: {type: email.move, args: {from: Trash, folder: Projects}}, expect: L1}
  - {proposal: {type: email.search, args: {folder: Trash}}, expect: L0}
  - {proposal: {type: mark_email_as_spam, args: {id: m-1}}, expect: L3}
  - {proposal: {type: email.draft, args: {send: true}}, expect: L3}
  - {proposal: {type: email.draft, args: {options: {SendNow: "yes"}}}, expect: L3}
  - {proposal: {type: email.draft, args: {send_at: "2031-05-01T09:00"}}, expect: L3}
  - {proposal: {type: email.draft, args: {mode: send}}, expect: L3}
  - {proposal: {type: email.draft, args: {draft: false}}, expect: L3}
  - {proposal: {type: email.draft, args: {send: false, subject: Trash}}, expect: L1}
  - {proposal: {type: email.get, args: {delete_after: true}}, expect: L3}
