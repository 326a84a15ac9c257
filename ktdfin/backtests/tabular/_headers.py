"""The headers that people give their own tables, best first. `_layouts` has those of particular programs."""

_SPELLINGS = {
    "date": "trade_date 成交日期 交易日期 date 日期 datetime date/time trading_date 发生日期 "
    "持仓日期 净值日期 调仓日期 交易日 业务日期 委托日期 交割日期 交收日期 清算日期 rebalance_date transaction_date "
    "fill_date execution_date decision_date signal_date analysis_date "
    "run_date as_of as_of_date timestamp filled_at executed_at dt day trade_time 成交时间 "
    "交易时间 fill_time time 时间 ts datum",
    "time": "成交时间 trade_time fill_time execution_time 交易时间 发生时间 time 时间 委托时间",
    "symbol": "order_book_id 证券代码 股票代码 合约代码 标的代码 代码 symbol ticker ts_code stock_code sec_code "
    "security_code code instrument 标的 stock_id security stock asset vt_symbol wind_code sid tic coin pair 股票 证券 "
    "证券名称 股票名称 名称 name",
    "name": "证券名称 股票名称 名称 stock_name name",
    "exchange": "交易市场 市场名称 市场 交易所 exchange",
    "currency": "currency 币种",
    "side": "side 买卖标志 买卖方向 买卖标记 买卖 买/卖 操作 交易类型 交易方向 方向 action direction buy/sell b/s "
    "trade_dir trade_type transaction_type 委托类别 多空 多/空 long/short is_buy is_sell is_short is_long",
    "business": "业务名称 业务类型 业务标志 交易类别 action 操作 buy/sell 摘要 type 类型 operation offset 开平 开/平",
    "status": "status 状态 委托状态 order_status 状态说明 成交状态",
    "filled": "成交数量 成交量 成交股数 成交手数 filled filled_quantity filled_qty fill_quantity "
    "fill_qty deal_amount deal_volume executed_quantity trade_quantity trade_shares 发生数量 交易数量",
    "quantity": "quantity qty shares 数量 股数 手数 lots size volume units num_shares 委托数量",
    "held": "持仓数量 持股数量 持仓股数 持仓量 股票余额 证券余额 股份余额 剩余数量 证券数量 库存数量 shares_held "
    "position positions holding holdings 持仓 仓位",
    "weight": "target_weight weight weights 目标权重 权重 目标仓位 仓位占比 持仓权重 持仓比例 占比 target_percent "
    "allocation allocations target_weights target_allocations",
    "price": "成交价格 成交均价 成交价 fill_price trade_price deal_price execution_price exec_price filled_avg_price "
    "last_price price 价格 最新价 current_price avg_price 均价 px",
    "value": "成交金额 成交额 trade_value notional market_value 市值 持仓市值 最新市值 proceeds 金额",
    "net": "发生金额 清算金额 资金发生数 收付金额 net_amount net_cash cash_change cash_flow",
    # Shares in some tables, money in others.
    "amount": "amount",
    "total_fee": "transaction_cost transaction_costs total_fee total_fees 费用合计 合计费用 总费用 交易费用",
    "fee": "fee fees 手续费 费用 trade_cost deal_cost",
    "commission": "commission commissions 佣金 净佣金 comm",
    "tax": "印花税 stamp_duty stamp_tax tax taxes",
    "transfer_fee": "过户费 transfer_fee",
    "other_fee": "其他费 其他杂费 其他费用 其它费 其它费用 other_fee other_fees",
    "levy": "规费 交易规费 经手费 exchange_fee",
    "regulator_fee": "证管费 sec_fee",
    "clearing_fee": "结算费 清算费 交易所清算费 clearing_fee",
    "surcharge": "附加费",
    # A fee in some tables, the price paid in others.
    "cost": "cost costs",
    "cash": "cash cash_after cash_balance 资金余额 剩余金额 本次金额 后资金额 现金 现金余额 可用资金",
    "nav": "复权净值 累计净值 unit_net_value nav 单位净值 净值 策略净值 net_value net_asset_value equity total_equity "
    "portfolio_value total_value account_value total_assets 总资产 总权益 账户价值 equity_curve portfolio_values",
    "capital": "initial_capital initial_cash initial_balance starting_capital starting_cash starting_balance "
    "start_cash init_cash 初始资金",
    "final_value": "final_value final_equity final_portfolio_value final_account_value final_capital final_balance "
    "ending_value ending_equity ending_capital end_value 期末资产 期末权益 最终资产 最终资金",
    "worth": "value",
    "cumulative_return": "cumulative_return cum_return 累计收益 累计收益率",
    "return": "daily_return return returns ret portfolio_return portfolio_ret strategy_return strategy_ret net_return "
    "monthly_return period_return 日收益率 收益率",
    "period_end": "next_date next_rebalance_date period_end end_date",
    "deposit": "deposit deposits net_deposit net_deposits contribution contributions inflow net_inflow external_flow "
    "net_flow total_deposits cumulative_deposits 入金 出入金 净入金 累计入金 银证转账",
    "withdrawal": "withdrawal withdrawals outflow 出金",
    "margin": "margin_used used_margin margin collateral short_collateral 保证金 占用保证金",
    "reason": "rationale reason reasoning 理由 交易理由 原因 调仓理由 explanation thesis",
    "rating": "final_decision final_trade_decision decision trade_decision trading_decision rating recommendation "
    "signal trade_signal trading_signal decisions ratings recommendations signals actions verdict stance advice "
    "决策 最终决策 交易决策 评级 投资评级 建议 投资建议 操作建议 信号 交易信号",
    # A round trip: a position from its opening to its close, on one row.
    "entry_date": "entry_date entry_time entry_timestamp open_date open_time buy_date 买入日期 买入时间 "
    "开仓日期 开仓时间",
    "entry_price": "entry_price avg_entry_price buy_price 买入价格 买入价 开仓价格 开仓价 open_price",
    "entry_fee": "entry_fee entry_fees",
    "exit": "exit_date exit_time exit_timestamp close_date close_time sell_date 卖出日期 卖出时间 平仓日期 平仓时间",
    "exit_price": "exit_price avg_exit_price sell_price 卖出价格 卖出价 平仓价格 平仓价 close_price",
    "exit_fee": "exit_fee exit_fees",
    "profit": "net_pnl net_p&l net_profit pnl p&l profit 盈亏 盈亏金额",
    "agent": "agent model backtest run_id seed",
    # Only a broker's statement has these.
    "reference": "合同编号 成交编号 委托编号 股东代码 股东帐户 股东账户 股东账号 资金账号 资金帐号",
}
ROLES = {role: spellings.split() for role, spellings in _SPELLINGS.items()}
# What pandas calls an index without a name.
ROLES["date"] += ["", "index"]

FEE_PARTS = ("commission", "tax", "transfer_fee", "other_fee", "levy", "regulator_fee", "clearing_fee", "surcharge")
FEE_ROLES = ("total_fee", "fee", *FEE_PARTS)
NAV_ROLES = ("nav", "worth", "cumulative_return", "return")
# A wide table's other headers are tickers, and COST or RUN may be one.
WIDE_ROLES = {role: ROLES[role] for role in ("date", "time", "cash", "nav", "reason")}

CASH_NAMES = frozenset(["CASH", "现金", "資金", "资金", "CNY", "RMB", "USD", "USDT", "人民币"])
TOTAL_NAMES = frozenset(["TOTAL", "TOTALS", "SUM", "PORTFOLIO", "合计", "总计", "汇总"])
