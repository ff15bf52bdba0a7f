SELECT * FROM loans WHERE decided_on >= '2026-02-01' AND decided_on < '2026-03-01' ORDER BY loan_id;
