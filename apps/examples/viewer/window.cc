// A window that shows a picture and what the model makes of it. The model runs on a worker thread.
#include <algorithm>
#include <cwchar>
#include <thread>
#include <utility>

#include "classifier.h"

// After windows.h, which they need.
#include <commdlg.h>
#include <gdiplus.h>
#include <shellapi.h>

namespace {

constexpr UINT kResultIsReady = WM_APP;
constexpr UINT_PTR kOpenCommand = 1;
constexpr int kMargin = 20;
constexpr int kPanelWidth = 260;
constexpr int kLineHeight = 28;

class Viewer {
 public:
  ~Viewer() {
    if (worker_.joinable()) worker_.join();
  }

  LRESULT handle(HWND window, UINT message, WPARAM first, LPARAM second) {
    window_ = window;
    switch (message) {
      case WM_COMMAND: ask_for_file(); return 0;
      case WM_DROPFILES: take_drop(reinterpret_cast<HDROP>(first)); return 0;  // NOLINT(performance-no-int-to-ptr)
      case kResultIsReady: show_result(); return 0;
      case WM_PAINT: paint(); return 0;
      case WM_DESTROY: PostQuitMessage(0); return 0;
      default: return DefWindowProcW(window, message, first, second);
    }
  }

  // While the worker is busy, the newest file waits for its turn.
  void open(const std::wstring& path) {
    waiting_ = path;
    if (worker_.joinable() || waiting_.empty()) return;
    SetWindowTextW(window_, L"Working... - Pith");
    worker_ = std::thread([this, window = window_, file = std::exchange(waiting_, {})] {
      finished_ = classifier_.classify(file);
      PostMessageW(window, kResultIsReady, 0, 0);
    });
  }

 private:
  void ask_for_file() {
    std::wstring path(32768, L'\0');
    OPENFILENAMEW dialog = {};
    dialog.lStructSize = sizeof(dialog);
    dialog.hwndOwner = window_;
    dialog.lpstrFilter = L"Pictures\0*.png;*.jpg;*.jpeg;*.bmp;*.gif;*.tif\0All files\0*.*\0";
    dialog.lpstrFile = path.data();
    dialog.nMaxFile = static_cast<DWORD>(path.size());
    dialog.Flags = OFN_FILEMUSTEXIST | OFN_HIDEREADONLY;
    if (GetOpenFileNameW(&dialog) != 0) open(path.substr(0, path.find(L'\0')));
  }

  void take_drop(HDROP drop) {
    std::wstring path(DragQueryFileW(drop, 0, nullptr, 0), L'\0');
    DragQueryFileW(drop, 0, path.data(), static_cast<UINT>(path.size()) + 1);
    DragFinish(drop);
    open(path);
  }

  void show_result() {
    worker_.join();
    shown_ = std::move(finished_);
    SetWindowTextW(window_, ((shown_.error.empty() ? shown_.guesses[0].label : L"Error") + L" - Pith").c_str());
    InvalidateRect(window_, nullptr, TRUE);
    open(waiting_);
  }

  void paint() {
    PAINTSTRUCT painting;
    HDC canvas = BeginPaint(window_, &painting);
    HFONT font =
        CreateFontW(-16, 0, 0, 0, FW_NORMAL, 0, 0, 0, DEFAULT_CHARSET, 0, 0, CLEARTYPE_QUALITY, FF_SWISS, L"Segoe UI");
    HGDIOBJ old_font = SelectObject(canvas, font);
    SetBkMode(canvas, TRANSPARENT);
    RECT area;
    GetClientRect(window_, &area);
    InflateRect(&area, -kMargin, -kMargin);
    if (shown_.error.empty()) {
      paint_picture(canvas, {area.left, area.top, area.right - kPanelWidth - kMargin, area.bottom});
      paint_guesses(canvas, {area.right - kPanelWidth, area.top, area.right, area.top + kLineHeight});
    } else {
      DrawTextW(canvas, shown_.error.c_str(), -1, &area, DT_WORDBREAK | DT_NOPREFIX);
    }
    SelectObject(canvas, old_font);
    DeleteObject(font);
    EndPaint(window_, &painting);
  }

  void paint_picture(HDC canvas, const RECT& area) const {
    const double zoom = std::max(
        0.0, std::min(1.0 * (area.right - area.left) / shown_.width, 1.0 * (area.bottom - area.top) / shown_.height));
    const BITMAPINFO format = {{sizeof(BITMAPINFOHEADER), shown_.width, -shown_.height, 1, 32, BI_RGB, 0, 0, 0, 0, 0},
                               {}};
    SetStretchBltMode(canvas, HALFTONE);
    StretchDIBits(canvas, area.left, area.top, static_cast<int>(zoom * shown_.width),
                  static_cast<int>(zoom * shown_.height), 0, 0, shown_.width, shown_.height, shown_.bgra.data(),
                  &format, DIB_RGB_COLORS, SRCCOPY);
  }

  void paint_guesses(HDC canvas, RECT line) const {
    constexpr UINT kOneLine = DT_SINGLELINE | DT_VCENTER | DT_NOPREFIX | DT_END_ELLIPSIS;
    wchar_t figure[64];
    SetDCBrushColor(canvas, RGB(160, 205, 250));
    for (const Guess& guess : shown_.guesses) {
      const RECT bar = {line.left, line.top, line.left + 2 + static_cast<int>(guess.probability * (kPanelWidth - 2)),
                        line.bottom};
      FillRect(canvas, &bar, static_cast<HBRUSH>(GetStockObject(DC_BRUSH)));
      std::swprintf(figure, std::size(figure), L"%.1f%% ", 100.0 * guess.probability);
      RECT name = {line.left + 8, line.top, line.right - 64, line.bottom};
      DrawTextW(canvas, guess.label.c_str(), -1, &name, kOneLine);
      DrawTextW(canvas, figure, -1, &line, kOneLine | DT_RIGHT);
      OffsetRect(&line, 0, kLineHeight + 6);
    }
    std::swprintf(figure, std::size(figure), L"Classified in %.2f ms", shown_.milliseconds);
    OffsetRect(&line, 0, kMargin);
    DrawTextW(canvas, figure, -1, &line, kOneLine);
  }

  HWND window_ = nullptr;
  Classifier classifier_;
  Result shown_ = {L"Drop a picture here, or press Ctrl+O.", 0, 0, {}, {}, 0};
  std::wstring waiting_;
  Result finished_;  // The worker's, until it has been joined.
  std::thread worker_;
};

Viewer* the_viewer = nullptr;

LRESULT CALLBACK take_message(HWND window, UINT message, WPARAM first, LPARAM second) {
  return the_viewer->handle(window, message, first, second);
}

void run_window(HINSTANCE instance, int show) {
  Viewer viewer;
  the_viewer = &viewer;
  WNDCLASSW kind = {};
  kind.style = CS_HREDRAW | CS_VREDRAW;
  kind.lpfnWndProc = take_message;
  kind.hInstance = instance;
  kind.hCursor = LoadCursorW(nullptr, IDC_ARROW);
  kind.hbrBackground = GetSysColorBrush(COLOR_WINDOW);
  kind.lpszClassName = L"PithViewer";
  RegisterClassW(&kind);
  HMENU menu = CreateMenu();
  AppendMenuW(menu, MF_STRING, kOpenCommand, L"&Open...");
  ShowWindow(CreateWindowExW(WS_EX_ACCEPTFILES, kind.lpszClassName, L"Pith", WS_OVERLAPPEDWINDOW, CW_USEDEFAULT,
                             CW_USEDEFAULT, 600, 360, nullptr, menu, instance, nullptr),
             show);
  if (__argc > 1) viewer.open(__wargv[1]);

  ACCEL shortcut = {FCONTROL | FVIRTKEY, 'O', kOpenCommand};
  HACCEL shortcuts = CreateAcceleratorTableW(&shortcut, 1);
  for (MSG message; GetMessageW(&message, nullptr, 0, 0) > 0;) {
    if (TranslateAcceleratorW(message.hwnd, shortcuts, &message) != 0) continue;
    TranslateMessage(&message);
    DispatchMessageW(&message);
  }
  the_viewer = nullptr;
}

}  // namespace

int WINAPI wWinMain(HINSTANCE hInstance, HINSTANCE /*hPrevInstance*/, PWSTR /*lpCmdLine*/, int nShowCmd) {
  const Gdiplus::GdiplusStartupInput settings;
  ULONG_PTR token = 0;
  if (Gdiplus::GdiplusStartup(&token, &settings, nullptr) != Gdiplus::Ok) return 1;
  run_window(hInstance, nShowCmd);
  Gdiplus::GdiplusShutdown(token);
  return 0;
}
