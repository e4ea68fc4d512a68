"""Kinds that wording alone gives away, as RE2 patterns: a match is a finding."""

from signoff.processors.findings.folding import HAN

CURRENCY_CODES = "USD|EUR|GBP|CNY|RMB|JPY|CHF|CAD|AUD|NZD|HKD|SGD|INR|KRW|BRL|MXN|SEK|NOK|DKK|PLN|AED|BTC|ETH|USDT|USDC"
_NUMBER_WORDS = (
    "one|two|three|four|five|six|seven|eight|nine|ten|twelve|[a-z]+teen|[a-z]+ty|hundred|thousand|[mb]illion"
)
CURRENCY_NAMES = "dollars?|euros?|yuan|yen|rupees|bucks|pounds sterling|usd|eur|rmb"
_HAN_NUMBER = "[一二两三四五六七八九十百千万亿壹贰叁肆伍陆柒捌玖拾佰仟]"

AMOUNT = "|".join(
    [
        r"[€£¥₹₩₽] ?\d|\d ?[€₽]",
        r"\$ ?\d(?:\d|[.,]\d|[kKmMbB]\b)|\$[1-9] (?:[mb]illion|each|per|a|off|fee)\b",  # a lone $1 is a shell argument
        r"(?i:\b(?:costs?|pay|paid|for|of|is|only|refund|charged?) \$\d)",
        rf"\b(?:{CURRENCY_CODES}) ?\d|\d[kKmM]? ?(?:{CURRENCY_CODES})\b",
        rf"(?i:(?:\d[km]?|\b(?:{_NUMBER_WORDS}))[ -]?(?:{CURRENCY_NAMES})\b)",
        r"(?i:\b(?:amount|price|budget|fee|salary|refund)(?: of| is|:) \d[\d,.])",
        r"\d ?[十百千万亿]*多?(?:元(?:$|[^旦素组宵])|块钱|美元|美金|欧元|英镑|日元|港币|港元|人民币)",
        rf"(?:{_HAN_NUMBER}{{2}}|[十百千万亿])(?:[元圆]|块钱|美元|美金|欧元|英镑|港币|人民币)",
        r"(?:人民币|金额|报价|价格|总价|单价|预算|售价|费用|货款|租金|工资)[为是约:共计 ]*\d",
    ]
)

_STREET_TYPES = (
    "Street|St|Avenue|Ave|Road|Rd|Boulevard|Blvd|Lane|Ln|Drive|Dr|Court|Ct|Place|Pl|Square|Sq|Terrace|Parkway|Pkwy"
    "|Highway|Hwy|Way|Circle|Crescent|Close|Plaza|Trail|Alley"
)
_STATES = (
    "A[AEKLPRZ]|C[AOT]|D[CE]|FL|GA|HI|I[ALN]|K[SY]|LA|M[ADEINOST]|N[CDEHJMVY]|O[HKR]|PA|RI|S[CD]|T[NX]|UT|V[AT]|W[AIVY]"
)
_NAME = "[A-Za-zÀ-ž.'-]+"
_STREET_NAME = rf"(?:(?:[A-ZÀ-Þ](?:{_NAME})?|\d+(?:st|nd|rd|th)) ){{1,3}}"

ADDRESS = "|".join(
    [
        rf"\b\d+[A-Za-z]?,? {_STREET_NAME}(?:{_STREET_TYPES}|{_STREET_TYPES.upper()})\b",
        r"\b\d+ (?:[a-z]+ ){1,2}(?:street|avenue|ave|boulevard|blvd|rd)\b",
        r"(?i:\b(?:apt\.?|apartment|suite|p\.? ?o\.? box) #?\d+(?:[a-z]?[,\n]|\d\d))",
        rf"(?:[a-z],|\b[ADF]PO) (?:{_STATES}) \d{{5}}\b",
        r"[a-z],? [A-Z]{1,2}\d[A-Z\d]? \d[A-Z]{2}\b",  # a British postcode
        r"(?i:[a-z](?:stra(?:ss|ß)e|straat|gasse|weg|platz|gatan|vägen|veien|vej|gade|katu) \d)",
        rf"\b(?:Rue|Rua|Calle|Avenida|Piazza|Viale|ul\.) (?:{_NAME} ){{1,4}}\d",
        r"\d,? (?:[Rr]ue|avenue|boulevard) (?:d[eu]|[A-Z])",
        rf"[{HAN}](?:路|街|大道|巷|弄|胡同)[东西南北中]?段?(?:\d+|[一二三四五六七八九十百]+) ?号",
        rf"(?:省|市|自治区)[{HAN}]{{1,5}}[市区县][{HAN}]{{1,8}}(?:路|街|大道|镇|村|小区)",
        r"\d(?:号楼|栋|幢|单元)\d",
        rf"(?:地址|住址|寄到|寄往|家住)[:是在为 ]*[{HAN}]+(?:路|街|大道|胡同|小区|大厦)",
    ]
)

_CONTRACT_TYPES = (
    "non-?disclosure|confidentiality|services?|licen[sc]e|licensing|purchase|lease|employment|settlement|partnership"
    "|subscription|loan|binding|this"
)
_DONE_TO_CONTRACTS = "(?:counter)?sign(?:s|ed|ing)?|renew(?:ed)?|terminate|amend|accept|attached|review|draft|revised"
_CONTRACT_PHRASES = (
    f"(?:{_CONTRACT_TYPES}) (?:agreement|contract)s?",
    f"(?:{_DONE_TO_CONTRACTS}) (?:is )?(?:(?:the|an?|y?our|this|their) )?(?:contract|agreement)s?",
    "contract (?:terms?|value|renewal|amendment|draft|period|price|(?:is )?attached)",
    "(?:breach|terms) of (?:the )?contract|terms (?:and|&) conditions|payment terms",
    "statement of work|letter of intent|memorandum of understanding",
    "indemnif(?:y|ies|ication)|limitation of liability|liquidated damages|governing law|force majeure|non-?compete",
    "legally binding|hereby agrees?|hereinafter|the parties agree|(?:termination|penalty|liability|arbitration) clause",
)

CONTRACT = "|".join(
    [
        rf"(?i:\b(?:{'|'.join(_CONTRACT_PHRASES)})\b)",
        r"\b(?:NDA|MSA)s?\b",
        r"(?:^|[^符结配适联综混集])合[同约]",  # not where 合 ends another word, as in 符合同一标准
        r"协议书|(?:保密|合作|服务|采购|租赁|补充|框架|转让|本)协议|签[署订]了?协议",
        r"违约[金责]|[甲乙]方|付款条[件款]|不可抗力|竞业",
    ]
)

CUSTOMER_LIST = (
    r"(?i:\b(?:(?:customer|client|subscriber|patient)s?[ _-](?:list|roster|directory|export)s?"
    r"|list of (?:(?:all|our|the) )*(?:customers|clients|subscribers|patients))\b)"
    r"|(?:客户|顾客|会员|用户)(?:名单|清单|名录|通讯录)|客户列表"
)
