#!/bin/sh
# From three systems' exports to one checked table in ./warehouse. See README.md.
set -eu
here=$(dirname "$0")

# The first load states the definition. The newest row of a line wins, and of equally new ones the ERP's.
keyberg merge sales.order_lines erp="$here/erp.csv" crm="$here/crm.csv" shop="$here/shop.jsonl" \
    --key order_id,line_no --normalize trim,upper --order-by 'updated_at,_source(erp,crm,shop)' \
    --types 'line_no=int,unit_price=decimal(18,2)' --timezone Europe/Berlin --batch-id exports:1

# Later loads find it in the table.
keyberg merge sales.order_lines shop="$here/shop-changes.jsonl" --delete-when event=cancelled --batch-id shop:1

keyberg check sales.order_lines
keyberg scan sales.order_lines --columns order_id,line_no,quantity,unit_price,updated_at,_source
