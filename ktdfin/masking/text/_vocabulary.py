"""Indices, sectors, and the ordinary words that look like identifiers. Model-labelled, from general knowledge."""


def _table(text: str) -> dict[str, tuple[str, ...]]:
    rows = (line.split("|") for line in text.replace("|\n    ", "|").strip().splitlines())
    return {name: tuple(forms) for name, *forms in rows}


# Marks are those of short_forms.txt. A code is in its canonical spelling.
INDICES = _table("""
CSI 300|SH000300|SZ399300|沪深300|沪深三百|HS 300|Hushen 300|Shanghai Shenzhen 300|Shanghai Shenzhen CSI 300
CSI 500|SH000905|SZ399905|中证500|ZZ 500
CSI 800|SH000906|中证800
CSI 1000|SH000852|中证1000|ZZ 1000
CSI 2000|中证2000
CSI A500|SH000510|中证A500
SSE 50|SH000016|上证50|上证五十|SZ50|Shanghai 50
SSE 180|SH000010|上证180
SSE Composite|SH000001|上证指数|上证综指|上证综合指数|沪指|沪综指|Shanghai Composite|SSE Index|SHCOMP|SSEC
SZSE Component|SZ399001|深证成指|深成指|深证成份指数|Shenzhen Component
ChiNext Index|SZ399006|创业板指
STAR 50|SH000688|科创50
BSE 50|BJ899050|北证50
FTSE China A50|富时中国A50|富时A50|China A50
Hang Seng|恒生指数|恒指|恒生科技|Hang Seng Tech|HSI
S&P 500|^S&P|SP 500|S&P 500 Index|Standard & Poor's 500|SPX|GSPC|SPY|标普500|标普|标准普尔500
Nasdaq-100|NDX|QQQ|纳斯达克100|纳指100
Nasdaq Composite|Nasdaq|IXIC|纳斯达克综合指数|纳斯达克|纳指
Dow Jones Industrial Average|Dow Jones Industrial|Dow Jones Industrials|Dow Jones|Dow 30|^Dow|DJIA|DJI|道琼斯|道指|
    道琼斯工业平均指数|道琼斯工业指数
Russell 2000|罗素2000|IWM
Russell 1000|罗素1000
PHLX Semiconductor|Philadelphia Semiconductor|费城半导体
Nikkei 225|Nikkei|日经225|日经指数
CoinDesk 5|CD5
""")

# Keyed by the first level of the Shenwan classification. Words of a trading prompt ("securities", "power") stay out.
SECTORS = _table("""
农林牧渔|农业|养殖|生猪|猪肉|饲料|种业|agriculture|agricultural|farming|livestock|hog breeding|pork|animal feed
基础化工|化工|化学制品|化肥|农药|chemicals|chemical|fertilizer|fertilizers
钢铁|特钢|steel|steelmaker|steelmakers|iron and steel
有色金属|有色|稀土|锂矿|黄金股|贵金属|矿业|nonferrous metals|non-ferrous metals|nonferrous|non-ferrous|metals|mining|
    copper|aluminum|aluminium|rare earth|rare earths|gold miner|gold miners
电子|半导体|芯片|消费电子|集成电路|electronics|semiconductor|semiconductors|chipmaker|chipmakers|consumer electronics
汽车|新能源车|新能源汽车|电动车|整车|汽车零部件|automobile|automobiles|automotive|automaker|automakers|carmaker|
    auto parts|electric vehicle|electric vehicles
家用电器|家电|白电|home appliances|home appliance|household appliances|appliances|white goods
食品饮料|白酒|啤酒|乳业|乳制品|调味品|食品|饮料|酿酒|food and beverage|food and beverages|beverage|beverages|liquor|
    baijiu|distiller|distillers|brewery|dairy|consumer staples
纺织服饰|纺织服装|纺织|服装|textile|textiles|apparel|textiles and apparel
轻工制造|轻工|造纸|家居|light manufacturing|light industry|papermaking|furniture
医药生物|医药|生物医药|创新药|医疗|医疗器械|中药|疫苗|制药|pharmaceuticals|pharmaceutical|pharma|biotech|biotechnology|
    health care|medical devices|drugmaker|drugmakers
公用事业|电力|水电|火电|核电|燃气|utilities|electric utility|hydropower|nuclear power|power generation
交通运输|航运|港口|物流|快递|航空|铁路|高铁|transportation|shipping|logistics|airline|airlines|railway|railways
房地产|地产|房企|real estate|property developer|property developers|property sector
商贸零售|零售|免税|电商|商业贸易|retailer|retailers|retailing|retail sector|duty-free|e-commerce
社会服务|旅游|酒店|餐饮|休闲服务|social services|consumer services|tourism|hotels|restaurants
银行|银行股|banks|bank|banking|lender|lenders
非银金融|非银|券商|保险|证券行业|证券板块|证券股|non-bank financials|non-bank finance|insurance|insurer|insurers|
    brokerages|securities firm|securities firms
综合|conglomerate|conglomerates
建筑材料|建材|水泥|building materials|construction materials|cement
建筑装饰|建筑|基建|construction sector|construction and engineering|construction and decoration|infrastructure
电力设备|电气设备|新能源|光伏|锂电|锂电池|动力电池|储能|风电|power equipment|electrical equipment|new energy|solar|
    photovoltaic|battery|batteries|wind power|renewable energy|renewables
机械设备|机械|工程机械|machinery|construction machinery|industrial equipment
国防军工|军工|国防|航天|defense sector|defence sector|defense industry|national defense|military|aerospace
计算机|软件|信创|云计算|software|computers|cloud computing|IT services|information technology
传媒|游戏|影视|media sector|media and entertainment|video games|gaming|advertising
通信|电信|运营商|光模块|telecom|telecoms|telecommunications|telecommunication|communication services
煤炭|焦煤|动力煤|coal|coal mining
石油石化|石油|石化|油气|oil and gas|petroleum|petrochemical|petrochemicals|oil sector|oil major|oil majors
环保|环境保护|environmental protection|waste management
美容护理|医美|化妆品|beauty care|cosmetics|personal care
""")

# In capitals these are still more often a word or an abbreviation than a ticker; with one capital, than a name.
_WORDS = """
all am an any are as at be by can do for go has he hi if in is me my no now of oh ok on one or our out so the to
two up us we yes you new old big low high top key net buy sell hold long short open close cash cost fast team app arm
link dash shop lite ton uni near mar dow fang
add air ago aim ale ant ape arc art ask bad bag ball bar base beam bear beat best beta bid bill bio bit block blue boat
bold bond book boom boot box bro bud bull cake call camp cap car card care cars cart city club coin cold comp cook cool
core cube cut data date day deck deep doc dog drug dry earn east eat edit else end eye fact fair fan farm fat fee fill
find fire fit five fix flat flex flow fly fold food form four fox free fuel full fun fund gain game gap gas gate gem
get glad gold golf good grab grow halo hear help hero hit home hood hope hub idea info jack job joy keys kind lab
land law lead leg life line live load loan lock log loop loss lot love luck main man map mark mass match math max mean
mid min mind mine mod more move name news next nice note null odd oil pack paid park pass path pay peak pet pick
pins plan play plug plus pool post pro pump push put race rail rain rank rare rate real rent ride ring rise risk road
rock roll root run safe sail salt sand save see seat self set ship sign site six size skin sky snap snow son spot star
stay stem step stop sum sun talk tap task tax tech tell ten term test text tile time tip tool town tree trip true turn
type unit use user very view wait walk war wave way web well west wide win wing wire wolf wood work wow year zero zip
alpha delta gamma value price total trend score order limit level yield growth target strategy progressive southern
general global international national first united american china capital energy public digital discover carrier
booking charter monster align lens insight signal factor quality momentum balance market equity frontier pioneer
staples discovery leap smith williams
"""
_ABBREVIATIONS = """
ai it peg ice cms aa usb se ci mi pcs ccr dfs cma
adx atr ath cci ceo cfo coo cto cpi ppi pmi gdp dcf dte ema sma ma dma wma macd kdj rsi obv mfi roc sar vwap mom rv rev
vol ret std var avg adv amt qty pct pnl nav eps pe pb ps pcf ev roe roa roi roic fcf ttm yoy qoq ytd mtd irr ipo etf
reit esg sec fed fda ftc doj ecb imf irs usa uk eu un usd cny rmb eur hkd api csv json html url id ip pc tv ar vr ml
llm gpu cpu iot saas crm erp aws ir hr pr pm et pt ct est edt utc gmt fy ui ux ic na nan sh sz bj st tp sl dd mdd
mr ms dr co inc ltd vs de la al el ed md ny ca tx dc ph cc cl cf bb rs ta fa fx lt wm tt mo es lh oi iv hv bp bps ohlc
jan feb apr may jun jul aug sep oct nov dec mon tue wed thu fri sat txn msci
"""
ABBREVIATIONS = frozenset(_ABBREVIATIONS.split())
WORDS = frozenset(_WORDS.split()) | ABBREVIATIONS

# Companies have given up these tickers, which are words or abbreviations too.
WORDS_ONCE_TICKERS = frozenset(["abc", "act", "cog", "fi", "gps", "hfc", "hrs", "pki", "re", "sats", "xyz"])

# Tickers that are words only when they are not in capitals.
_SMALL_WORDS = """
ada axon cat dis dot fer gild hon lin lulu mmm mrna pep rop sol sui ter tri
str src dst tmp msg cfg cls cmd ctx txt pdf png jpg svg xml sql www pkg fmt ptr cnt lst mgr
"""
SMALL_WORDS = frozenset(_SMALL_WORDS.split())

# Listed names, and sector names, that are everyday Chinese too.
_CHINESE_WORDS = """
机器人 新产业 指南针 新希望 农产品 太阳能 老百姓 太平洋 星期六 好想你 大智慧 新大陆 金融街 中关村 张家界 连云港 长白山
向日葵 红太阳 大东方 新世界 新华网 人民网 步步高 数字人 天下秀 值得买 我爱我家 完美世界 线上线下 驱动力 新天地 新城市
创世纪 动力源 生意宝 比特 综合 中国 东方 上海 北京 深圳 科技 智能 稳健 光明 时代 未来 金融 能源 阳光
龙头 明天 海洋 航天 高新 创新 成长 长期 中信 国际 软件 生物 信息 太极 机电 电子 汽车 传媒 建设 发展 大众 标准 开发
"""
CHINESE_WORDS = frozenset(_CHINESE_WORDS.split())

# A match inside one of these is no mention, nor is a short Chinese one that shares a character with it:
# 化工行业 holds no 工行.
_PHRASES = """
其中|盘中|集中|当中|年中|期中|空中|适中|居中|中芯片|中车企|中车辆|中免税|中免费|中铝价|中煤炭|中煤价|
甜美的|华美的|唯美的|化工|军工|加工|人工|
员工|施工|重工|轻工|电工|开工|基建|创建|构建|封建|成交|提交|公交|外交|完美的|精美的|优美的|最美的|很美的|欧美的|中美的|
北美的|南美的|对美的|赴美的|医美的|审美的|媲美的|拉美的|价格力|性格力|资格力|严格力|提高通|较高通|高通胀|高通量|高通过|
最高通|增强生|加强生|强生产|强生态|强生命|提高盛|爱尔兰|伊利诺|海尔默|宁德市|紫金山|茅台镇|茅台学院|京东方面|确保利|担保利|
环保利|保利润|保利率|保利益|以上汽|线上汽|加上汽|中国航空|中国航天|中国航运|中国航发|我国航|全国航|美国航|河南航|海南航|
广东航|山东航|中微观|中微盘|稍微软|略微软|使用友|采用友|应用友|适用友|费用友|部分众|十分众|长三花|完成飞|形成飞|营运通|航运通|
货运通|客运通|中华通|太保守|太保险|中国寿命|顺丰收|百事通|美光伏|安进入|安进一步|安进行|反思科|目标普|指标普|坐标普|知道指|
渠道指|通道指|报道指|轨道指|缴纳指|采纳指|归纳指|华电力|深沪指|电子邮件|电子表格|保险起见|中央银行|人民银行|世界银行|游戏规则|
机械地|机械式|有色眼镜|沪电子|台积电|东财政|股东财|广东财|山东财|波音乐|
Dow theory|Dow Jones Newswires|S&P Global|Big Apple|Adam's Apple|Amazon rainforest|Amazon River|meta-analysis|
meta-learning|meta data|Ripple effect|Ripple effects|central bank|central banks|World Bank|Reserve Bank|bank holiday|
banking on|bank on|data mining|People's Bank of China|Ping An Bank|平安银行|Air China Cargo|CITIC Bank|
Coca-Cola Europacific|Coca-Cola Consolidated|Bitcoin Cash|Ethereum Classic|Apple Hospitality|
房利美的|全球电信|1MDB|Nasdaq Inc|Nasdaq Stock Market|Oracle of Omaha|New Brunswick
"""
PHRASES = tuple(phrase.strip() for phrase in _PHRASES.split("|"))

# A ticker or name is an everyday word before any of these, or after those of the second table. A word that could also
# be said of the company, as in "Visa fees" or "PG rating", does not belong here: the stock would go unmasked.
EVERYDAY_BEFORE = _table("""
abc|news|network|television|correction
gps|tracking|navigation|signal|device|devices
hd|video|videos|tv|camera|cameras|resolution|streaming|radio|audio
cat|scan|scans|scanner|exam
visa|application|applications|applicant|applicants|lottery|waiver|interview|overstay|-free
ba|degree|degrees
pg|-13
crm|software|tool|tools
ups|and downs|battery|batteries
gm|crops|food|foods
amd|patients
lng|exports|export|imports|terminal|terminals|cargo|cargoes
ip|address|addresses
shell|company|companies|script|command
delta|variant
apple|juice|pie|cider|orchard|orchards|harvest
amazon|basin|deforestation|jungle
""")
EVERYDAY_AFTER = _table("""
visa|h 1b|h1b|h 1 b|h 2a|h 2b|l 1|f 1|o 1|eb 5|student|work|tourist|golden|immigrant|worker|schengen
hd|ultra|1080p|720p
""")

# As news agencies write them after a town: "HARTFORD, Conn."
US_STATES = """
Ala. Ariz. Ark. Calif. Colo. Conn. Del. Fla. Ga. Ill. Ind. Kan. Ky. La. Md. Mass. Mich. Minn. Miss. Mo. Mont. Neb. Nev.
N.H. N.J. N.M. N.Y. N.C. N.D. Okla. Ore. Pa. R.I. S.C. S.D. Tenn. Vt. Va. Wash. W.Va. Wis. Wyo. Alabama Alaska Arizona
Arkansas California Colorado Connecticut Delaware Florida Georgia Hawaii Idaho Illinois Indiana Iowa Kansas Kentucky
Louisiana Maine Maryland Massachusetts Michigan Minnesota Mississippi Missouri Montana Nebraska Nevada Ohio Oklahoma
Oregon Pennsylvania Tennessee Texas Utah Vermont Virginia Washington Wisconsin Wyoming
""".split()  # noqa: SIM905

# Chinese companies' English names open with their home, which people drop.
_PLACES = """
anhui beijing changchun chengdu chongqing foshan fujian fuzhou gansu guangdong guangxi guangzhou guizhou hainan hangzhou
hebei henan hubei huizhou hunan jiangsu jiangxi jilin liaoning nanjing ningbo ningxia qingdao qinghai shaanxi shandong
shanghai shanxi shenzhen sichuan suzhou tianjin wuhan wuxi xiamen xinjiang yantai yunnan zhangzhou zhejiang zhengzhou
"""
PLACES = frozenset(_PLACES.split())

# The characters of common names as Hong Kong and Taiwan write them.
TRADITIONAL = str.maketrans(
    "贵银国发东华电业药医证险寿产设农储邮兴长矿铝钼铜钢铁车联动讯万亚宁时粮泸陕绿远运机场际术达伟软苹马逊"
    "尔韦澜纪办赛沪创数综标纳琼币团风飞广汇丰顺视锂齐赣锋阳龙宝轮润货学气网苏爱迈疗财鱼开号卫无线传乐义亿"
    "纬岛庆云双汉圆递韵兖复恒众导体峡筑辉麦当劳洁强汤维玛习鲁闻锦环诺伦莱凯圣胜鹏饮荣温贝乡",
    "貴銀國發東華電業藥醫證險壽產設農儲郵興長礦鋁鉬銅鋼鐵車聯動訊萬亞寧時糧瀘陝綠遠運機場際術達偉軟蘋馬遜"
    "爾韋瀾紀辦賽滬創數綜標納瓊幣團風飛廣匯豐順視鋰齊贛鋒陽龍寶輪潤貨學氣網蘇愛邁療財魚開號衛無線傳樂義億"
    "緯島慶雲雙漢圓遞韻兗復恆眾導體峽築輝麥當勞潔強湯維瑪習魯聞錦環諾倫萊凱聖勝鵬飲榮溫貝鄉",
)
