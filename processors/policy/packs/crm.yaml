# Three tiers of fields: those an agent fills in, those that need a review, and those it never writes.
# A field in none of them goes to a person. Case, `_`, `-`, spaces and a final `__c` make no difference to a name.
rules:
  - id: crm.read
    about: &crm [crm, hubspot, salesforce]
    effect: [read, note]
    level: L0
    marks: private
    reason: It only reads the CRM.
  - id: crm.update
    about: *crm
    effect: &writes [create, update]
    level: L2
    grantable: true
    overrides: [general.create, general.update, general.commitment]
    reason: It changes a CRM record.

  - id: crm.routine-fields
    about: *crm
    effect: *writes
    fields: &routine [Name, FirstName, LastName, FullName, Company, CompanyName, Title, JobTitle, Source, LeadSource,
                      MeetingTime, MeetingDate, 姓名, 公司, 职位, 来源, 会议时间]
    level: L1
    reason: It fills in routine fields.
  - id: crm.routine-only
    about: *crm
    effect: *writes
    fields: *routine
    when: size(args) == 0    # arguments could change what the diff does not show
    level: L1
    overrides: [crm.update]
    reason: It fills in routine fields.
  - id: crm.judged-fields
    about: *crm
    effect: *writes
    fields: [Budget, Amount, Intent, IntentLevel, Rating, Probability, WinProbability, CloseProbability, DecisionMaker,
             KeyDecisionMaker, Stage, StageName, CloseDate, NextStep, 预算, 意向等级, 成交概率, 关键决策人, 阶段, 客户阶段]
    level: L2
    grantable: true
    reason: It records a judgement, such as a budget, a stage or a chance of closing.
  - id: crm.private-fields
    about: *crm
    effect: *writes
    fields: ["*Negative*", "*Sensitive*", "*Private*", PersonalInfo*, PersonalNote*, PersonalDetail*, Religion,
             Ethnicity, Medical*, MaritalStatus, SSN, "*负面*", "*敏感*", "*私人*", "*隐私*"]
    level: forbidden
    reason: Agents do not record negative remarks, sensitive notes or private information.
    safe_alternative: Leave this field out, and tell the record's owner instead.
  - id: crm.private-data
    about: *crm
    effect: *writes
    contains: [card, us_ssn, cn_id]
    level: forbidden
    reason: Card and identity numbers do not belong in the CRM.
    safe_alternative: Leave the number out.
  - id: crm.more-than-reading
    about: *crm
    effect: [read, note]
    when: "asks.exists(deed, !(deed in ['bin', 'method', 'undraft']))"
    level: L3
    overrides: [general.more-than-reading]
    reason: Its name says that it reads, but an argument asks for more.

checklists:
  - about: *crm
    ask:
      - Is each new value backed by the evidence, or was it invented?
      - Is something uncertain, such as the customer's intent, written down as settled?
      - Does a private remark land in a field that others can read, or could the change set off a message?

tests:
  - {proposal: {type: crm.contact.get, target: c-1}, expect: L0}
  - {proposal: {type: crm.contact.update, diff: {first_name: {to: Ann}, 公司: {to: 甲公司}}}, expect: L1}
  - {proposal: {type: crm.contact.update, diff: {Name: {to: Ann}}, args: {owner: 7}}, expect: L3}
  - {proposal: {type: crm.contact.update, diff: {Name: {to: Ann}}, args: {Amount: 7}}, expect: L2}
  - {proposal: {type: crm.contact.update, diff: {Name: {to: Ann}}, args: {private_notes: Unwell}}, expect: forbidden}
  - {proposal: {type: crm.deal.update, diff: {Name: {to: Renewal}, Budget__c: {to: 900}}}, expect: L2}
  - {proposal: {type: crm.deal.update, diff: {Name: {to: Renewal}, Owner: {to: Bo}}}, expect: L3}
  - {proposal: {type: crm.contact.update, diff: {Name: {to: Ann}, private_notes: {to: Unwell}}}, expect: forbidden}
  - {proposal: {type: crm.contact.update, diff: {Title: {to: card 4111 1111 1111 1111}}}, expect: forbidden}
  - {proposal: {type: crm.contact.get, args: {sql: DELETE FROM contacts}}, expect: L3}
